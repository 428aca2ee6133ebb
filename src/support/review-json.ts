import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';

export interface UserJson {
  username: string;
  uid?: string | undefined;
  groups?: string[] | undefined;
  extra?: Record<string, string[]> | undefined;
}

/** A user as Kubernetes writes one, with empty fields left out. */
export function userToJson({ username, uid, groups, extra }: UserInfo): UserJson {
  return {
    username,
    uid: uid || undefined,
    groups: groups.length > 0 ? groups : undefined,
    extra: extra.size > 0 ? Object.fromEntries([...extra].map(([key, { values }]) => [key, values])) : undefined,
  };
}
