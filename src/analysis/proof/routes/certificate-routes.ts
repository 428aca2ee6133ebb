/** The route `certificate`: one identity asks for it, and it or another gets it approved. */
import type { People } from '../model/people.js';
import { ANY_KUBELET, CERTIFIED } from './identities.js';
import { type Able, joinPaths, Meeting, type Path, type Trail } from './steps.js';
import { KUBELET_SIGNER } from './table.js';

const AS_KUBELET = {
  cause:
    'a kubelet may ask for any certificate, and someone may approve it; take the approval away, or close the way to a node',
};

interface Approval {
  path: Path;
  /** Whether it is good only for a kubelet's certificate. */
  isForKubelet: boolean;
  /** Set where the approval is automatic, and so only for this identity's own request. */
  onlyFor?: People;
}

export class CertificateRoutes {
  /** The apiserver asks `approve` of whoever writes the approval, so these meet by identity. */
  private readonly approving = new Meeting<Path, Path>((written, allowed) => {
    const path = joinPaths(allowed, written);
    const isForKubelet = allowed.at(-1)?.request?.resource?.name === KUBELET_SIGNER;
    this.requesting.addRight('', { path, isForKubelet });
    if (!isForKubelet) this.ofKubelets.addRight('', path);
  });
  private readonly requesting = new Meeting<Able, Approval>((requester, approval) => this.certify(requester, approval));
  /** A kubelet needs no binding to ask. */
  private readonly ofKubelets = new Meeting<Path, Path>((node, approval) => this.certifyKubelet(node, approval));

  constructor(private readonly trail: Trail) {}

  addNode(path: Path): void {
    if (!this.trail.isSure && this.trail.isNew('kubelet asks')) this.ofKubelets.addLeft('', path);
  }

  use(able: Able): void {
    const { trail } = this;
    const { opening, request } = able.ability;
    const who = `${trail.idOf(able.people)}`;
    const path = trail.take(able, 'certificate');
    if (!path || !trail.isNew(`${opening} ${opening === 'approve' && request.resource?.name} ${who}`)) return;
    if (opening === 'requestCertificate') this.requesting.addLeft('', able);
    else if (opening === 'writeApproval') this.approving.addLeft(who, path);
    else if (opening === 'approve') this.approving.addRight(who, path);
    else this.requesting.addRight('', { path, isForKubelet: true, onlyFor: able.people });
  }

  private certifyKubelet(node: Path, approval: Path): void {
    const asker = { people: ANY_KUBELET, path: joinPaths(node, approval) };
    const path = this.trail.extend(asker, { route: 'certificate', doubts: [AS_KUBELET], gives: CERTIFIED });
    if (path) this.trail.hold(CERTIFIED, path);
  }

  private certify(requester: Able, { path: approval, isForKubelet, onlyFor }: Approval): void {
    if (onlyFor && onlyFor !== requester.people) return;
    const gives = isForKubelet ? ANY_KUBELET : CERTIFIED;
    const requested = this.trail.take(requester, 'certificate', { gives });
    const beforeApproval = approval.filter(({ route }) => route !== 'certificate');
    if (requested) this.trail.hold(gives, joinPaths(beforeApproval, requested, approval));
  }
}
