# The bytes of damaged pages are kept, within a bound, for superusers only.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('evidence');
my $file = $node->create_table('t', 2000);
my $directory = $node->data_dir . '/bgverify/evidence';

sub kept { return scalar(() = glob "$directory/*") }

is($node->verify . kept(), 'clean0', 'healthy pages are not kept');
Bgverify::flip_bit($file, 3, 4);
my $bad = join "\n", map { "$_|" . unpack 'H*', Bgverify::read_page($file, $_) } 3, 4;
$node->verify;
my $id = $node->findings('id');
my $evidence = "SELECT block, encode(page, 'hex') FROM bgverify.evidence($id)";
ok($node->sql($evidence) eq $bad, 'the damaged bytes are kept');
is((stat "$directory/$id-3")[2] & oct 777, oct 600, 'in a private file');

$node->sql('CREATE ROLE watcher IN ROLE pg_monitor');
like($node->sql_error("SET ROLE watcher; $evidence"), qr/permission denied for function/,
	'a monitor may not read them');
like($node->sql_error("GRANT EXECUTE ON FUNCTION bgverify.evidence TO watcher; SET ROLE watcher; $evidence"),
	qr/only a superuser/, 'not even with a grant');

Bgverify::write_bytes($file, 3 * 8192 + 4096, Bgverify::noise(512));
$node->verify;
is($node->sql("SELECT repaired FROM bgverify.repair($id)"), 't', 'further damage is repaired');
ok($node->sql($evidence) eq $bad, 'neither it nor the repair replaces the evidence');
$node->restart;
ok($node->sql($evidence) eq $bad, 'nor does a restart');

is($node->sql_error($evidence), '', 'it matches its checksum');
Bgverify::flip_bit("$directory/$id-3", 0);
like($node->sql_error($evidence), qr/WARNING: .*$id-3" does not match its checksum/, 'until its own file rots');

# 70 findings of 17 pages each.
$node->sql(<<'SQL');
CREATE TABLE sparse (filler char(800)) WITH (fillfactor = 10);
INSERT INTO sparse SELECT '' FROM generate_series(1, 1300);
CHECKPOINT;
SQL
$file = $node->file_of('sparse');
Bgverify::flip_bit($file, grep { $_ % 18 } 0 .. 70 * 18);
is($node->verify('errors'), 70, 'all of a larger damage is found');
is(kept(), 1024, 'but the evidence is bounded');
is($node->sql('SELECT max((SELECT count(*) FROM bgverify.evidence(id))) FROM bgverify.findings'),
	16, 'for each finding too');

# The reporter prunes when it starts, and then once a minute.
$node->restart;
Bgverify::wait_until('pruning', sub { kept() < 1024 });
is($node->sql($evidence) . kept(), 1022, 'room is made at the cost of closed findings only');
$node->sql('DROP TABLE sparse');
$node->verify;
$node->restart;
ok(Bgverify::wait_until('pruning', sub { kept() == 512 }), 'until half of it is free');

done_testing();
