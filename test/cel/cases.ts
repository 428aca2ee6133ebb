/** Expressions for each of Kubernetes' CEL libraries. They hold no expected values: kube-apiserver supplies those. */
export const CLAIMS = {
  s: 'Ann Lee',
  n: 3,
  l: ['b', 'a', 'c', 'a'],
  nums: [3, 1, 2],
  m: { x: 'one', y: 'two' },
  objects: [
    { name: 'z', rank: 2 },
    { name: 'y', rank: 1 },
  ],
  empty: [],
  nothing: null,
};

const lines = (text) => text.trim().split('\n');
const each = (values, template) => values.map((value) => template.replaceAll('$', JSON.stringify(value)));

const URLS = [
  'https://u:p@Example.com:443/a/../b c?k=1&k=2&e&x=%zz&a+b=%20#f',
  'HTTP://[::1]:80/%2f',
  '/path',
  '//host/p',
  'a/b',
  '',
  'mailto:a@b',
  'https://a b/',
  'https://a:x/',
  'https://é.example/é',
  'https://h/%zz',
  'https://h#f',
  'https://good@evil/',
  'https://h\\@x/',
  'https://h:/',
  'https://h?a;b=1',
  '/p#%zz',
  'https://[zz]/',
];
const IPS = [
  '10.0.0.1',
  '0.0.0.0',
  '127.1.2.3',
  '224.0.0.5',
  '169.254.1.1',
  '255.255.255.255',
  '::',
  '::1',
  'ff02::1',
  'FE80::1',
  '2001:db8:0:0:1:0:0:1',
  '::1.2.3.4',
  '::ffff:1.2.3.4',
  'fe80::1%eth0',
  '01.2.3.4',
  '1.2.3',
];
const CIDRS = [
  '10.1.2.3/8',
  '10.0.0.0/24',
  '0.0.0.0/0',
  '2001:db8::1/32',
  '::/0',
  '10.0.0.0/33',
  '10.0.0.0/08',
  '10.0.0.0',
];
const QUANTITIES = [
  '1',
  '1.5Gi',
  '2Mi',
  '200m',
  '1000m',
  '-1.5k',
  '1e3',
  '1E',
  '5.',
  '.5',
  '1.0',
  '0.1n',
  '9Ei',
  '99999999999999999999',
  '1K',
  'Mi',
  '',
  '1 k',
];
const VERSIONS = [
  '1.2.3',
  '1.2.3-rc.1+b',
  '1.2.3-rc.a',
  '1.2.3-1',
  '1.10.0',
  'v1.2',
  '01.02.03',
  '1',
  '1.2-rc',
  '1.2.3-01',
  '1.2.3+',
  'x',
];
const NAMES = [
  'a-b',
  '1a',
  'a-',
  'A',
  'a.b',
  'x.io/Y_z',
  '',
  'a'.repeat(64),
  '/p',
  'YQ==',
  '2024-02-29',
  '2023-02-29',
  '2024-01-01T10:00:00.5+01:00',
  '123e4567-e89b-12d3-a456-426614174000',
];
const FORMATS =
  'dns1123Label dns1123Subdomain dns1035Label qualifiedName dns1123LabelPrefix dns1123SubdomainPrefix dns1035LabelPrefix labelValue uri uuid byte date datetime';
const FIELDS =
  'getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds';

/** Each is shown with `format`, so it may give any value that `%s` can write. */
export const EXPRESSIONS = [
  ...lines(String.raw`
[size(claims.s), claims.l.size(), size(claims.m), size(b"ab"), size("😀")]
[int("-7"), int(2.9), int(7u), int(timestamp(5)), int(duration("1s"))]
int("0x" + "1")
[uint("7"), uint(7), uint(7.9), uint(1u)]
uint("" + "")
uint(0.5 - 1.0)
[double("1e3"), double(1), double(1u), double(".5")]
double("0b" + "1")
[string(1.5), string(b"a"), string(true), string(duration("-1.5s")), string(duration("1ms")), string(timestamp(0))]
[bool("true"), bytes("é") == b"\xc3\xa9", type(claims.s) == string, type(claims.n) == double, type(claims.nothing) == null_type]
[claims.n == 3, claims.n > 2u, claims.nothing == null, claims.s != null, claims.l == ["b"], claims.m == {"x": "one", "y": "two"}]
{1: "a", 2: "b"}[2]
{1: "a"}.map(k, k + 1)
{true: "a"}[true]
[.5 + 1.25, b"a" < b"b", b"a" >= b"b", claims.?gone == null, null != claims.?s]
[{3: "a"}[dyn(claims.n)], {1u: "b"}[1u], dyn(claims.n) in {3: 1}, {1: 2} == {1: 2}]
{"constructor": "a", "__proto__": "b"}.size()
{claims.s: 1}["Ann Lee"]
[1 in {1: 2}, "x" in dyn(claims.m), 3 in dyn(claims.nums)]
[claims.s.charAt(1), claims.s.lowerAscii(), claims.s.upperAscii(), " a ".trim(), claims.s.substring(1, 3), claims.s.replace("e", "é", 1)].join("|")
[claims.s.indexOf("e"), claims.s.lastIndexOf("e"), claims.s.indexOf("n", 2), claims.s.split(" ").size()]
[claims.s.contains("n L"), claims.s.startsWith("A"), claims.s.endsWith("x"), matches(claims.s, "^A")]
strings.quote("a\"\n\\é")
"%s %d %.2f %f %b %o %x %X %x %%".format([dyn(claims.s), 5, 1234.567, 0.5, 5, 8, 255, "hi", -255])
"%.0f %.0f %.1f %b %d".format([0.5, 1.5, 0.25, true, 7u])
"%s %s %s %s".format([dyn(claims.n), dyn(claims.nothing), dyn(claims.m), dyn(claims.objects)])
"%s %s %s".format([[b"a"], [duration("1s")], [timestamp(0)]])
"%d".format([dyn(claims.n)])
"%s and %s".format(dyn(claims.l))
[claims.s.find("[a-z]+"), claims.s.find("z"), claims.s.find(claims.l[1] + "|L")]
[claims.s.findAll("[a-z]+"), claims.s.findAll("n*"), claims.s.findAll(".", 2), claims.s.findAll(".", 0), "a😀".findAll(""), "aa".findAll("^a")]
claims.s.matches(claims.l[0] + "(")
[claims.l.isSorted(), [1, 2, 2].isSorted(), claims.empty.isSorted()]
[claims.l.min(), claims.l.max(), string(claims.nums.max())]
claims.empty.min()
[[1, 2].sum(), [1].filter(x, false).sum()]
[[1.5, 2.0].sum(), dyn(claims.nums).map(x, double(x)).sum()]
[duration("1.6s"), duration("1.6s")].sum()
[1u, 2u].sum()
[claims.l.indexOf("a"), claims.l.lastIndexOf("a"), [1].indexOf(2)]
[claims.l.distinct(), claims.l.reverse(), claims.l.slice(1, 3), claims.l.sort()]
claims.l.slice(3, 9)
claims.objects.sort()
["😀", "\uffff", "a"].sort()[2]
dyn(claims.objects).sortBy(o, o.rank).map(o, o.name)
["bb", "a"].sortBy(s, s.size())
[[1], [2, 3]].flatten()
[[[1]], [[2]]].flatten(2)
lists.range(3)
[sets.contains(claims.l, ["a"]), sets.equivalent([1, 1], [1]), sets.intersects(claims.nums, [dyn(1)])]
[claims.l.first().value(), claims.l.last().value(), claims.empty.first().orValue("none")]
claims.?s.optMap(s, s + "!").orValue("none")
claims.?gone.optMap(s, s + "!").orValue("none")
[claims.?m.optFlatMap(m, m.?x).hasValue(), claims.?m.optFlatMap(m, m.?z).hasValue(), claims.?z.optFlatMap(m, m.?z).hasValue()]
[optional.ofNonZeroValue("").hasValue(), optional.ofNonZeroValue([]).hasValue(), optional.ofNonZeroValue(1).hasValue()]
optional.ofNonZeroValue(claims.empty).hasValue()
optional.unwrap([claims.?s, claims.?gone])
[optional.of(1), optional.none()].unwrapOpt()
[claims.?s == optional.of("Ann Lee"), claims.?gone == optional.none(), optional.of(1) != optional.of(2)]
[claims.?gone.or(claims.?s).value(), claims.l[?9].orValue("none"), claims.?m.x.orValue(""), claims.?gone.x.orValue("none")]
[?claims.?s, ?claims.?gone, dyn("[?,?")]
"a" in [?optional.of("a"), "b"]
{?"a": claims.?s, ?"b": claims.?gone, "c": dyn("d")}
[dyn(claims.l).all(i, v, i < 4 && v != ""), dyn(claims.m).exists(k, v, k == "x" && v == "one"), ["a", "a"].existsOne(i, v, v == "a"), ["a"].exists_one(i, v, i == 0)]
[dyn(claims.l).all(x, x != ""), dyn(claims.l).exists(x, x == "c"), dyn(claims.l).exists_one(x, x == "a"), has(claims.m.x)]
dyn(claims.l).filter(x, x != "a").map(x, x != "b", x + x)
dyn(claims.l).transformList(i, v, string(i) + v)
dyn(claims.l).transformList(i, v, i % 2 == 0, v)
dyn(claims.m).transformList(k, v, k + v).sort()
[[1, 2], [3]].transformList(i, v, v.transformList(j, w, i + j + w))
dyn(claims.m).transformMap(k, v, v + k)
["a", "b"].transformMap(i, v, i > 0, v)[1]
dyn(claims.m).transformMapEntry(k, v, {v: k})
dyn(claims.l).transformMapEntry(i, v, v != "a", {v: i})
dyn(claims.l).transformMapEntry(i, v, {v: i})
[duration("90m").getHours(), duration("90m").getMinutes(), duration("-1.5s").getSeconds(), duration("1.5s").getMilliseconds(), duration(duration("0")).getHours()]
[timestamp(timestamp(0)) + duration("1h"), timestamp("2024-01-01T10:00:00.123456789+01:00") - duration("0.123456789s")].map(t, t.getHours("UTC"))
timestamp(claims.s + " 1 Jan 2024 00:00")
timestamp("2023-02-3" + "0T00:00:00Z")
duration(claims.s)
[url("https://a/b") == url("https://a/b"), ip("::1") == ip("0::1"), cidr("::/0") != cidr("::/1"), quantity("1k") == quantity("1000"), semver("1.0.0+a") == semver("1.0.0"), ip("::1") in [ip("::1")]]
[format.named("uuid").hasValue(), format.named("other").hasValue(), format.named("uuid").value() == format.uuid()]
claims.l.min().size() + claims.l.first().value().size() + claims.l.sort()[0].size() + claims.l.slice(0, 1).join().size()
claims.l.max() + "x" == "cx" && claims.l.last().orValue("") == "a" && "a" in claims.l.reverse()
claims.?l.optMap(l, l.size() > 1).orValue(false) && claims.?s.optMap(s, s.split(" ")).orValue([]).exists(w, w == "Lee")
dyn(claims.?l.orValue([])).distinct().map(g, "x:" + g).sort()
dyn(claims.objects).transformList(i, o, o.name).join(",") + string(claims.nums.min() + 1.0)
["10.0.0.1"].all(ip, ip.startsWith("10.") && isIP(ip))
`),
  ...FIELDS.split(' ').map(
    (name) =>
      `[timestamp("2024-12-31T23:45:06.789Z")].map(t, [t.${name}(), t.${name}("Asia/Kolkata"), t.${name}("-08:30")])`,
  ),
  ...each(URLS, 'isURL($)'),
  ...each(
    URLS,
    '[url($)].map(u, [u.getScheme(), u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath(), "%s".format([u.getQuery()])].join(" "))[0]',
  ),
  ...each(IPS, 'isIP($)'),
  ...each(
    IPS,
    '[ip($)].map(a, [a.family() == 4, a.isUnspecified(), a.isLoopback(), a.isLinkLocalMulticast(), a.isLinkLocalUnicast(), a.isGlobalUnicast(), ip.isCanonical($)])',
  ),
  ...each(IPS, 'string(ip($))'),
  ...each(CIDRS, 'isCIDR($)'),
  ...each(
    CIDRS,
    '[cidr($)].map(c, "%s %s %s %d %s".format([string(c), string(c.masked()), string(c.ip()), c.prefixLength(), [c.containsIP("10.9.0.1"), c.containsIP(ip("2001:db8::9")), c.containsCIDR("10.0.0.0/16"), c.containsCIDR(c)]]))',
  ),
  ...each(QUANTITIES, 'isQuantity($)'),
  ...each(QUANTITIES, 'quantity($).add(2).sub(quantity("1")).asInteger()'),
  ...each(
    QUANTITIES,
    '[quantity($)].map(q, "%s %d %s %d %s %s".format([q.isInteger(), sign(q), q.asApproximateFloat(), q.add(q).sub(1).compareTo(quantity("1")), q.isLessThan(quantity("1k")), q.isGreaterThan(quantity("1k"))]))',
  ),
  ...each(VERSIONS, '[isSemver($), isSemver($, true)]'),
  ...each(
    VERSIONS,
    '[semver($, true)].map(v, [v.major(), v.minor(), v.patch(), v.compareTo(semver("1.2.3-rc.2")), v.isLessThan(semver("1.2.3")) ? 1 : 0, v.isGreaterThan(semver("1.2.3")) ? 1 : 0])',
  ),
  ...FORMATS.split(' ').map((name) => `${JSON.stringify(NAMES)}.filter(s, !format.${name}().validate(s).hasValue())`),
];

/** Functions of CEL's other libraries, and mistakes. */
export const REFUSED_BY_BOTH = lines(String.raw`
math.greatest(1, 2)
cel.bind(x, 1, x)
base64.encode(b"a")
"a".reverse()
quantity("1").sign()
"a".find("(")
duration("1d")
timestamp("yesterday")
"%q".format(["a"])
[1].all(x, x, true)
url("/").getPath()
ip(1)
authorizer.path("/")
`);

/** docs/operators/logins/oidc.md lists each. */
export const REFUSED_ONLY_HERE = lines(String.raw`
"%e".format([1.5])
google.protobuf.Duration{seconds: 1}
type(ip("::1")) == net.IP
type(optional.none()) == optional_type
.claims.s
`);
