# A page's LSN is held against its clean buffer and the end of WAL, whatever the
# access method, and the server's own oddities raise no alarm.
use strict;
use warnings;

use Bgverify;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my $node = Bgverify->launch('lost', conf => "shared_buffers = 64MB\nwal_buffers = 16MB");

$node->sql(<<'SQL');
CREATE TABLE deleted AS SELECT 1 AS id;
CREATE TABLE locked AS SELECT 1 AS id;
SELECT FROM locked FOR UPDATE;
CREATE SEQUENCE set_back;
CREATE SEQUENCE drawn;
CREATE TABLE t (n int, a int[], p point) WITH (fillfactor = 10);
INSERT INTO t VALUES (1, '{1}', '(1, 1)');
CREATE INDEX t_btree ON t (n);
CREATE INDEX t_hash ON t USING hash (n);
CREATE INDEX t_gin ON t USING gin (a);
CREATE INDEX t_gist ON t USING gist (p);
CREATE INDEX t_spgist ON t USING spgist (p);
CREATE INDEX t_brin ON t USING brin (n);
SQL

# Puts a block back as it was before the statement, and then as it was after.
sub lose_write
{
	my ($relation, $block, $run) = @_;
	my $file = $node->file_of($relation);
	my $check = "SELECT kind, first_block FROM bgverify.verify_relation('$relation', false)";

	$node->sql('CHECKPOINT');
	my $old = Bgverify::read_page($file, $block);
	ref $run ? $run->() : $node->sql($run);
	$node->sql('CHECKPOINT');
	my $new = Bgverify::read_page($file, $block);
	is($node->sql($check), '', "$relation: a write that arrived");
	Bgverify::write_page($file, $block, $old);
	$node->verify;
	is($node->findings('kind, relation, first_block'), "lost_write|public.$relation|$block", "$relation: one that did not");
	Bgverify::write_page($file, $block, $new);
	is($node->verify . $node->findings, 'clean', "$relation: the newer page closes it");
	return;
}

lose_write('deleted', 0, 'DELETE FROM deleted');
lose_write('set_back', 0, q{SELECT setval('set_back', 1000)});
lose_write('drawn', 0, q{SELECT nextval('drawn')});

# The same transaction stays in xmax, so only the row's flags change.
my $session = $node->session;
$session->{run}->('BEGIN; SELECT FROM locked FOR UPDATE');
lose_write('locked', 0, sub { $session->{run}->('DELETE FROM locked; COMMIT') });

# The writes to the hash, GIN and BRIN pages move no line pointer.
my $n = 1;
for ([ t_btree => 1 ], [ t_hash => 0 ], [ t_gin => 0 ], [ t_gist => 0 ], [ t_spgist => 1 ], [ t_brin => 2 ])
{
	$n++;
	lose_write(@$_, "INSERT INTO t VALUES ($n, '{$n}', '($n, $n)')");
}

# With checksums on, setting hints gives a page a new LSN.
$node->sql('CREATE TABLE hinted (id int); INSERT INTO hinted VALUES (1); CHECKPOINT');
my $file = $node->file_of('hinted');
my $unhinted = Bgverify::read_page($file, 0);
$node->sql('TABLE hinted; CHECKPOINT');
isnt(unpack('H16', Bgverify::read_page($file, 0)), unpack('H16', $unhinted), 'a reader stamps a page');
Bgverify::write_page($file, 0, $unhinted);
is($node->verify . $node->findings, 'clean', 'a newer buffer that differs only in hints is no loss');

# Some releases stamp a bucket's page without dirtying it, as vacuum frees the next.
$node->sql(<<'SQL');
CREATE TABLE squeezed (n int, id int);
CREATE INDEX ON squeezed USING hash (n);
INSERT INTO squeezed SELECT 1, generate_series(1, 3000);
DELETE FROM squeezed WHERE id > 500;
CHECKPOINT;
VACUUM (INDEX_CLEANUP ON) squeezed;
SQL
is($node->verify . $node->findings, 'clean', 'nor is a squeezed hash bucket');

# A transaction grows a hash index and builds a B-tree, both of which write past
# shared buffers.  The server crashes before their WAL is written.
$node->sql('CREATE TABLE grown (n int); CREATE INDEX grown_hash ON grown USING hash (n); CHECKPOINT');
$node->configure(bgwriter_lru_maxpages => 0);
$file = $node->file_of('grown_hash');
my $walwriter = $node->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'});
$node->sql('SELECT pg_switch_wal()');
$node->wait_for_sql("SELECT wait_event = 'WalWriterMain' FROM pg_stat_activity WHERE pid = $walwriter");
kill 'STOP', $walwriter;
my $built = $node->data_dir . '/' . $session->{run}->(<<'SQL');
BEGIN;
INSERT INTO grown SELECT generate_series(1, 20000);
CREATE INDEX built ON squeezed (id);
SELECT pg_relation_filepath('built')
SQL
kill 'KILL', $walwriter;
$node->wait_for_sql("SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'walwriter' AND pid <> $walwriter");
$session->{finish}->();
my $last = (-s $file) / PAGE - 1;
my $damage = q{SELECT kind, relation, first_block FROM bgverify.findings WHERE kind <> 'orphan_file'};
is($node->verify . $node->sql($damage), 'clean', 'indexes that were being written at a crash');
for ([ $file, $last, 'hash index' ], [ $built, 1, 'B-tree' ])
{
	my $lsn = sprintf '%X/%X', unpack 'LL', Bgverify::read_page($_->[0], $_->[1]);
	is($node->sql("SELECT '$lsn' > pg_current_wal_insert_lsn()"), 't', "though the $_->[2] is ahead of WAL");
}

# The same LSN on a page that is in use.
$node->while_stopped(
	sub {
		PostgreSQL::Test::Utils::system_or_bail(qw(pg_checksums -N --disable), $node->data_dir);
		Bgverify::write_bytes($file, PAGE, Bgverify::read_bytes($file, $last * PAGE, 8));
	});
$node->verify;
is($node->sql($damage), 'future_lsn|public.grown_hash|1', 'a bucket page that is ahead of WAL');

done_testing();
