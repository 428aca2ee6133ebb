import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isStsHost } from '../../../src/plugins/aws-iam/partitions.js';
import { Rejection } from '../../../src/plugins/rejection.js';
import { parseToken } from '../../../src/plugins/aws-iam/token.js';
import { encodeToken, STS_HOST } from '../../support/fake-aws.js';

const SIGNED_AT = Date.parse('2026-03-01T12:00:00Z');
const QUERY =
  'Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Credential=KEY%2F20260301%2Fus-west-2%2Fsts%2Faws4_request' +
  '&X-Amz-Date=20260301T120000Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature=00';
const GOOD = `https://${STS_HOST}/?${QUERY}`;
const parse = (token, now = SIGNED_AT, extraStsHosts = []) =>
  parseToken(token, { partition: 'aws', extraStsHosts }, now);

test('a token lasts 15 minutes, whatever X-Amz-Expires says', () => {
  const expiresAt = SIGNED_AT + 900_000;
  expect(parse(encodeToken(GOOD), expiresAt)).toEqual({ host: STS_HOST, query: QUERY, accessKeyId: 'KEY', expiresAt });
  expect(() => parse(encodeToken(GOOD), expiresAt + 1)).toThrow(/expired/);
});

test.each([
  ['Action=', 'aCTION='],
  ['x-k8s-aws-id', 'X-K8S-AWS-ID'],
  ['Expires=60', 'Expires=0'],
  ['Expires=60', 'Expires=900'],
  ['&Version', '&&Version'],
])('%s may be %s', (from, to) => {
  expect(parse(encodeToken(GOOD.replace(from, to))).accessKeyId).toBe('KEY');
});

test.each([
  ['https:', 'http:', /URL/],
  ['//sts', '//user@sts', /URL/],
  ['/?', '?', /URL/],
  ['/?', '/a/../?', /URL/],
  ['/?', '\\?', /URL/],
  ['.com/', '.com:443/', /no STS host/],
  ['//sts', '//STS', /no STS host/],
  ['=00', '=00#fragment', /must be escaped/],
  ['=00', '=00\n', /must be escaped/],
  ['%3B', ';', /must be escaped/],
  ['=00', '=%gh', /percent/],
  ['=00', '=00&x-amz-credential=OTHER', /repeats x-amz-credential/],
  ['=00', '=00&%41ction=GetCallerIdentity', /repeats action/],
  ['=00', '=00&RoleArn=x', /not allowed/],
  ['=00', '=00&__proto__=x', /not allowed/],
  ['=00', '=00&x-amz-security-to%E2%84%AAen=x', /not allowed/],
  ['GetCallerIdentity', 'getcalleridentity', /action/],
  ['%3Bx-k8s-aws-id', '', /does not cover/],
  ['x-k8s-aws-id', 'x-k8s-aws-id2', /does not cover/],
  ['Expires=60', 'Expires=901', /Expires/],
  ['Expires=60', 'Expires=-1', /Expires/],
  ['&X-Amz-Expires=60', '', /Expires/],
  ['20260301T120000Z', '20260230T120000Z', /Date/],
  ['20260301T120000Z', '2026-03-01T12:00:00.000Z', /Date/],
  ['&X-Amz-Date=20260301T120000Z', '', /Date/],
])('%j as %j is rejected', (from, to, reason) => {
  expect(() => parse(encodeToken(GOOD.replace(from, to)))).toThrow(reason);
});

test.each(['=', '+', '/', ' '])('%j is not base64url', (suffix) => {
  expect(() => parse(encodeToken(GOOD) + suffix)).toThrow(/base64url/);
});

test.each([
  ['aws', 'sts.amazonaws.com', true],
  ['aws', 'sts-fips.us-east-1.amazonaws.com', true],
  ['aws', 'sts.ap-southeast-7.api.aws', true],
  ['aws-us-gov', 'sts.us-gov-west-1.amazonaws.com', true],
  ['aws-cn', 'sts.cn-north-1.amazonaws.com.cn', true],
  ['aws-eusc', 'sts.eusc-de-east-1.amazonaws.eu', true],
  ['aws-iso', 'sts.us-iso-east-1.c2s.ic.gov', true],
  ['aws-iso-b', 'sts.us-isob-east-1.sc2s.sgov.gov', true],
  ['aws-iso-e', 'sts.eu-isoe-west-1.cloud.adc-e.uk', true],
  ['aws-iso-f', 'sts.us-isof-south-1.csp.hci.ic.gov', true],
  ['aws-cn', 'sts.amazonaws.com', false],
  ['aws', 'sts.us-gov-west-1.amazonaws.com', false],
  ['aws', 'sts.cn-north-1.amazonaws.com.cn', false],
  ['aws', 'sts.s3.amazonaws.com', false],
  ['aws', 'sts.s3-us-west-2.amazonaws.com', false],
  ['aws', 'sts.us-west-2.amazonaws.com.example', false],
  ['aws', 'sts.us-west-2.amazonaws.com.', false],
  ['aws', 'a.sts.us-west-2.amazonaws.com', false],
])('in %s, %s is an STS host: %s', (partition, host, expected) => {
  expect(isStsHost(host, partition)).toBe(expected);
});

test('an extra host matches whole', () => {
  const at = (host) => () => parse(encodeToken(GOOD.replace(STS_HOST, host)), SIGNED_AT, ['sts.example']);
  expect(at('sts.example')().host).toBe('sts.example');
  expect(at('a.sts.example')).toThrow(/extraStsHosts/);
});

test('an edited URL is rejected, or else means to a URL parser just what was checked', () => {
  const edit = fc.tuple(fc.nat(GOOD.length), fc.nat(2), fc.string({ maxLength: 3, unit: 'binary-ascii' }));
  const holds = ([at, removed, added]) => {
    const url = GOOD.slice(0, at) + added + GOOD.slice(at + removed);
    let call;
    try {
      call = parse(encodeToken(url));
    } catch (error) {
      return error instanceof Rejection;
    }
    expect(new URL(url)).toMatchObject({ href: url, host: call.host, pathname: '/', search: `?${call.query}` });
  };
  fc.assert(fc.property(edit, holds), { numRuns: 2000 });
});
