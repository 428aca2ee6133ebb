/** The annotations of an audit event that the bridge writes or reads. */
export const DECISION = 'authorization.k8s.io/decision';
export const REASON = 'authorization.k8s.io/reason';

/** Those that only the proxy's own audit log has. */
export const PROXY_ANNOTATIONS = {
  cluster: 'kube-auth-bridge.io/cluster',
  /** On every event: "true" if the request was sent on to the apiserver, and otherwise "false". */
  forwarded: 'kube-auth-bridge.io/forwarded',
  /** The plugin that denied the request. */
  deniedBy: 'kube-auth-bridge.io/denied-by',
  /** "true" for a server-side apply, which the chain is also asked about as `create`. */
  apply: 'kube-auth-bridge.io/apply',
  /** Why the proxy ended a stream. */
  ended: 'kube-auth-bridge.io/ended',
} as const;
