const COMMERCIAL = ['amazonaws.com', 'api.aws'];

/** Each partition's domains, and how the names of its regions start. */
const PARTITIONS = new Map<string, { domains: string[]; regions: string[] }>([
  ['aws', { domains: COMMERCIAL, regions: ['us', 'eu', 'ap', 'sa', 'ca', 'me', 'af', 'il', 'mx'] }],
  ['aws-us-gov', { domains: COMMERCIAL, regions: ['us-gov'] }],
  ['aws-cn', { domains: ['amazonaws.com.cn', 'api.amazonwebservices.com.cn'], regions: ['cn'] }],
  ['aws-eusc', { domains: ['amazonaws.eu', 'api.amazonwebservices.eu'], regions: ['eusc-de'] }],
  ['aws-iso', { domains: ['c2s.ic.gov'], regions: ['us-iso'] }],
  ['aws-iso-b', { domains: ['sc2s.sgov.gov'], regions: ['us-isob'] }],
  ['aws-iso-e', { domains: ['cloud.adc-e.uk'], regions: ['eu-isoe'] }],
  ['aws-iso-f', { domains: ['csp.hci.ic.gov'], regions: ['us-isof'] }],
]);

export const PARTITION_NAMES: readonly string[] = [...PARTITIONS.keys()];

/** The whole host must match: others under these domains, such as S3 buckets, belong to anyone. */
export function isStsHost(host: string, partition: string): boolean {
  if (host === 'sts.amazonaws.com') return partition === 'aws';
  const known = PARTITIONS.get(partition);
  const [, area = '', domain = ''] =
    /^sts(?:-fips)?\.([a-z-]{2,16})-[a-z]{1,16}-\d{1,2}\.([a-z0-9.-]+)$/.exec(host) ?? [];
  return known !== undefined && known.domains.includes(domain) && known.regions.includes(area);
}
