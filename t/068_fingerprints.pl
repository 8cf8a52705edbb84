# A page that WAL has not changed is compared with its fingerprint, with and
# without checksums.  Trouble with the fingerprints costs only coverage.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(stat);

use constant PAGE => Bgverify::PAGE;

my $node = Bgverify->launch('plain', checksums => 0, conf => 'bgwriter_lru_maxpages = 0');
my $directory = $node->data_dir . '/bgverify';

sub fingerprint_file { return (glob "$directory/fingerprints.*")[0] }
sub contents         { return Bgverify::read_bytes($_[0], 0, -s $_[0]) }
sub is_clean         { return is($_[0]->verify . $_[0]->findings, 'clean', $_[1]) }
sub status           { return $node->sql('SELECT health, reason FROM bgverify.status') }

my $table = $node->create_table('t');
like(status(), qr/^unknown\|.*checksums are off/, 'health is unknown before a pass');
is_clean($node, 'the first pass');
like(status(), qr/^ok\|.*can go unseen.*pg_checksums --enable/, 'then ok, with what is not covered');

# Rot in a row.
$node->while_stopped(sub { Bgverify::flip_bit($table, 7) });
$node->verify;
is($node->findings, 'error|fingerprint|public.t|7|7', 'a flipped bit in a row');
my $id = $node->findings('id');
like($node->findings('repairable, advice'), qr/^f\|.*sends the damage to every standby/, 'its advice');
is($node->sql("SELECT count(*) FROM bgverify.affected_rows($id)"), 120, 'its rows');
is($node->sql("SELECT encode(page, 'hex') FROM bgverify.evidence($id)"),
	unpack('H*', Bgverify::read_page($table, 7)), 'its evidence');
$node->sql('SELECT count(*) FROM t');
like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^f\|/, 'a buffer of the damage is no copy');
$node->while_stopped(sub { unlink "$directory/state" });
$node->verify for 1, 2;
is($node->findings, 'error|fingerprint|public.t|7|7', 'it is found again without the state file');
$node->while_stopped(sub { Bgverify::flip_bit($table, 7) });
is_clean($node, 'it closes when the page is back');

# A file that is copied and renamed is the same file.
sub replace_file
{
	my ($path) = @_;
	Bgverify::write_bytes("$path.new", 0, contents($path));
	return rename "$path.new", $path;
}
$node->while_stopped(sub { replace_file($table); Bgverify::flip_bit($table, 7) });
$node->verify;
is($node->findings, 'error|fingerprint|public.t|7|7', 'rot in a file with a new inode');
$node->while_stopped(sub { replace_file($table); Bgverify::flip_bit($table, 7) });
is_clean($node, 'and its undoing in yet another');

my $page = Bgverify::read_page($table, 5);
$node->while_stopped(sub { Bgverify::write_page($table, 5, Bgverify::read_page("${table}_fsm", 0)) });
$node->verify;
is($node->findings, 'error|zeroed_page|public.t|5|5', 'a blank page in place of rows');
$node->while_stopped(sub { Bgverify::write_page($table, 5, $page) });

# Hints change pages without WAL, and updates with it.
$node->sql(<<'SQL');
CREATE TABLE busy (id int PRIMARY KEY, a int[], p point) WITH (fillfactor = 70);
CREATE INDEX busy_hash ON busy USING hash (id);
CREATE INDEX busy_gin ON busy USING gin (a) WITH (fastupdate = off);
CREATE INDEX busy_gist ON busy USING gist (p);
CREATE INDEX busy_spgist ON busy USING spgist (p);
CREATE INDEX busy_brin ON busy USING brin (id);
INSERT INTO busy SELECT i, ARRAY[i % 50], point(i, i) FROM generate_series(1, 5000) i;
BEGIN; DELETE FROM busy WHERE id % 7 = 0; COMMIT;
CHECKPOINT;
SQL
$node->verify;
my $busy = $node->file_of('busy');
my $unhinted = Bgverify::read_page($busy, 2);
$node->sql('SET enable_seqscan = off; SET enable_bitmapscan = off; SELECT count(p) FROM busy WHERE id > 0; CHECKPOINT');
ok(Bgverify::read_page($busy, 2) ne $unhinted, 'hints have reached the disk');
is_clean($node, 'hints');
$node->sql('UPDATE busy SET id = -id WHERE id % 5 = 0; VACUUM busy; CHECKPOINT');
is_clean($node, 'updates and a vacuum');

# The bit is in the key of the entry that lies first in its page.
my %index = map { $_ => $node->file_of("busy_$_") } qw(pkey hash gin gist spgist brin);
my %block = (pkey => 1, hash => 1, gin => 1, gist => 1, spgist => 1, brin => 2);
my $flip_entries = sub {
	for my $name (keys %index)
	{
		my $offset = $block{$name} * PAGE;
		$offset += 8 + unpack 'x14 S', Bgverify::read_page($index{$name}, $block{$name});
		Bgverify::write_bytes($index{$name}, $offset, Bgverify::read_bytes($index{$name}, $offset, 1) ^ "\x01");
	}
};
$node->while_stopped($flip_entries);
$node->verify;
is($node->findings('relation, first_block'),
	join("\n", map { "public.busy_$_|$block{$_}" } sort keys %index), 'rot in every type of index');
$node->while_stopped($flip_entries);
is_clean($node, 'and its undoing');

# A good copy is proven by its fingerprint, however its hints differ.
$node->sql('SELECT count(*) FROM t');
Bgverify::flip_bit($table, 9);
is($node->sql(q{SELECT kind, repairable FROM bgverify.verify_relation('t', false)}),
	'fingerprint|t', 'verify_relation compares too');
like($node->sql('SELECT r.* FROM bgverify.findings, bgverify.repair(id) r'), qr/^t\|/, 'a repair without checksums');
is($node->sql('SELECT count(*) FROM t WHERE payload = md5(id::text)'), 20_000, 'the rows are right');
$node->sql('CHECKPOINT');
is_clean($node, 'and so is the disk');

# The server changes a rotten page before any pass has seen it.
$node->while_stopped(sub { Bgverify::flip_bit($table, 11) });
$node->sql(q{DELETE FROM t WHERE ctid = '(11,50)'});
$node->verify;
$node->sql('CHECKPOINT');
$node->verify;
like($node->findings('kind, first_block, detail'), qr/^fingerprint\|11\|.*written over/,
	'rot beneath a dirty buffer is found, and stays open');
$node->sql('SELECT bgverify.resolve(id) FROM bgverify.findings');
is_clean($node, 'until it is resolved');

# Trouble with bgverify's own files.
my %troubles = (
	'a flipped fingerprint' => sub {
		my $file = fingerprint_file();
		Bgverify::write_bytes($file, $_, Bgverify::read_bytes($file, $_, 1) ^ "\x10")
		  for map { $_ * 97 } 1 .. (-s $file) / 97 - 1;
	},
	'zeroed fingerprints' => sub { Bgverify::write_bytes(fingerprint_file(), 0, "\0" x -s fingerprint_file()) },
	'a cut file' => sub { truncate fingerprint_file(), 1000 },
	'a missing file' => sub { unlink fingerprint_file() },
	'a missing ledger' => sub { unlink "$directory/ledger" },
	'a ledger of noise' => sub { Bgverify::write_bytes("$directory/ledger", 0, Bgverify::noise(4000)) },
	'a damaged record' => sub { Bgverify::write_bytes("$directory/ledger", 500, 'junk') });
for my $trouble (sort keys %troubles)
{
	$troubles{$trouble}->();
	is_clean($node, "$trouble accuses no page");
	like(status(), qr/^warning\|.*fingerprints.*damaged or missing/, "$trouble shows in status");
	$node->verify;
	like(status(), qr/^ok\|/, "$trouble lasts for one pass");
}

my $older = contents(fingerprint_file());
$node->sql('UPDATE t SET payload = upper(payload) WHERE id < 500; DELETE FROM t WHERE id > 15000; VACUUM t; CHECKPOINT');
$node->verify;
Bgverify::write_bytes(fingerprint_file(), 0, $older);
is_clean($node, 'older fingerprints accuse no page');

$node->sql('UPDATE t SET payload = NULL WHERE id = 1; CHECKPOINT');
chmod 0400, fingerprint_file();
is_clean($node, 'a file that cannot be written');
like(status(), qr/^warning\|.*could not write file.*fingerprints.*Permission denied/, 'shows in status');
chmod 0600, fingerprint_file();
$node->verify for 1, 2;

# The file shrinks again, and keeps the witnesses.
$node->sql('CREATE TABLE large (i int, pad char(1000)) WITH (fillfactor = 10); '
	  . q{INSERT INTO large SELECT i, '' FROM generate_series(1, 6000) i; CHECKPOINT});
$node->verify;
my $size = -s fingerprint_file();
$node->sql('DROP TABLE large; CHECKPOINT');
$node->verify for 1, 2;
cmp_ok(-s fingerprint_file(), '<', $size - 6000 * 8, "a dropped table's space comes back");
is(scalar(() = glob "$directory/fingerprints.*"), 1, 'in one file');

# Turning checksums on gives the rot a good one.
$node->while_stopped(
	sub {
		Bgverify::flip_bit($table, 70);
		system_or_bail(qw(pg_checksums -N --enable), $node->data_dir);
	});
$node->verify;
is($node->findings, 'error|fingerprint|public.t|70|70', 'rot from before checksums were turned on');
$node->sql('DROP TABLE t');

# Pages with a right checksum.
my %file = map { $_ => $node->create_table($_, 2000) } qw(source foreign_page older_page);
$node->sql('UPDATE source SET payload = upper(payload); CHECKPOINT');
my $old_page = Bgverify::read_page($file{older_page}, 3);
$node->sql(q{DELETE FROM older_page WHERE ctid = '(3,1)'; CHECKPOINT});
is_clean($node, 'three healthy tables');
my $standby = $node->launch_standby('standby');
is_clean($standby, 'and their standby');
for my $server ($standby, $node)
{
	my %own = map { $_ => $server->file_of($_) } keys %file;
	$server->while_stopped(
		sub {
			Bgverify::write_page($own{older_page}, 3, $old_page);
			Bgverify::write_page($own{foreign_page}, 5, Bgverify::read_page($own{source}, 5));
		});
	$server->verify;
	is($server->findings, "error|fingerprint|public.foreign_page|5|5\nerror|fingerprint|public.older_page|3|3",
		$server->name . ": another table's page, and an older one");
}
$standby->stop;

# History would change the database that it is stored in.
$node = Bgverify->launch('still', conf => "bgverify.exclude_databases = 'postgres'");
$directory = $node->data_dir . '/bgverify';
$node->create_table('t', 20_000, 'template1');
$node->verify;
$node->sql('CHECKPOINT');
my $written = (stat fingerprint_file())[9];
$node->verify;
is((stat fingerprint_file())[9], $written, 'a pass over unchanged data writes no fingerprint');

done_testing();
