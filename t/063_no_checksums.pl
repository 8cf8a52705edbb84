# Without checksums, headers and the structure of heap and B-tree pages are
# still checked, and status says what is missing.
use strict;
use warnings;

use Bgverify;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my $node = Bgverify->launch('plain', checksums => 0);
my $table = $node->create_table('t');
my $index = $node->file_of('t_pkey');

# Redirected and dead line pointers, deleted and deduplicated B-tree pages, and
# the pages of every other access method.
$node->sql(<<'SQL');
CREATE TABLE busy (id serial PRIMARY KEY, n int, a int[], p point, note text) WITH (fillfactor = 60);
CREATE INDEX ON busy (n);
CREATE INDEX ON busy USING gin (a);
CREATE INDEX ON busy USING gist (p);
CREATE INDEX ON busy USING spgist (p);
CREATE INDEX ON busy USING brin (id);
INSERT INTO busy (n, a, p) SELECT i % 7, ARRAY[i % 50], point(i, i) FROM generate_series(1, 10000) i;
UPDATE busy SET note = 'x' WHERE id % 3 = 0;
DELETE FROM busy WHERE id BETWEEN 2000 AND 6000;
VACUUM busy;
DELETE FROM busy WHERE id > 9000;
SELECT count(*) FROM busy WHERE n = 3;
CHECKPOINT;
SQL
is($node->verify . $node->findings, 'clean', 'healthy pages of every kind');
like($node->sql('SELECT checksums, health, reason FROM bgverify.status'),
	qr/^f\|ok\|No damage is known\. Data checksums are off.*pg_checksums --enable/, 'status says that checksums are off');
my $standby = $node->launch_standby('standby');

# The first line pointer of a block: offset, state and length.
sub point
{
	my ($file, $block, $offset, $state, $length) = @_;
	return Bgverify::write_bytes($file, $block * PAGE + 24,
		pack 'L', $offset | $state << 15 | $length << 17);
}

my %original = map { $_ => Bgverify::read_bytes($_, 0, -s $_) } $table, $index;
$node->while_stopped(
	sub {
		point($table, 1, 8160, 1, 200);
		point($table, 3, 8129, 1, 40);
		point($table, 5, 999, 2, 0);
		Bgverify::write_bytes($table, 7 * PAGE + 12, pack 'S', 9000);
		Bgverify::write_page($table, 9, Bgverify::noise(PAGE));
		Bgverify::write_page($table, 11, "\0" x PAGE);
		Bgverify::write_bytes($table, 13 * PAGE + 4096, "\0" x 4096);
		Bgverify::write_bytes($index, 24, 'junk');
		point($index, 2, 8160, 1, 200);
	});
my $expected = join "\n", map { "error|$_" } qw(
  structure|public.t|1|1 structure|public.t|3|3 structure|public.t|5|5
  header|public.t|7|7 header|public.t|9|9 zeroed_page|public.t|11|11
  structure|public.t|13|13 structure|public.t_pkey|0|0 structure|public.t_pkey|2|2);
$node->verify;
is($node->findings, $expected, 'bad line pointers, headers and tuples');
$node->verify;
is($node->findings, $expected, 'they stay open');
is($node->sql('SELECT health FROM bgverify.status'), 'corrupt', 'health is corrupt');

Bgverify::write_page($table, 1, Bgverify::noise(PAGE));
Bgverify::write_page($table, 7, "\0" x PAGE);
$node->verify;
is( $node->sql(
		q{SELECT kind FROM bgverify.findings WHERE relation = 'public.t' AND first_block IN (1, 7) ORDER BY first_block, kind}),
	"header\nstructure\nzeroed_page", 'damage that changes its kind is reported, and a bad page closes nothing');

Bgverify::write_bytes($_, 0, $original{$_}) for keys %original;
is($node->verify . $node->findings, 'clean', 'they close');

is($standby->verify, 'clean', 'a healthy standby');
point($standby->file_of('t'), 1, 8160, 1, 200);
$standby->verify;
is($standby->findings, 'error|structure|public.t|1|1', 'a line pointer on a standby');

$standby->stop;
$node->restart;
$node->worker_pid('sweeper');
ok($node->wait_for_sql('SELECT last_complete_pass_timestamp_seconds > 0 FROM bgverify.metrics'), 'a restart keeps the coverage');
$node->while_stopped(sub { PostgreSQL::Test::Utils::system_or_bail(qw(pg_checksums --enable -N), $node->data_dir) });
ok($node->wait_for_sql('SELECT checksums, health FROM bgverify.status', 't|unknown'), 'turning checksums on ends it');
$node->configure('bgverify.enabled' => 'on');
ok($node->wait_for_sql('SELECT health FROM bgverify.status', 'ok'), 'and a pass is due at once');

done_testing();
