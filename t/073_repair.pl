# Repairs from shared buffers and the OS cache, also while the page is being
# updated, hold on the primary, on its standby and after a crash.
use strict;
use warnings;

use Bgverify;
use Peers;
use PostgreSQL::Test::Utils;
use Test::More;

# Only a checkpoint writes, so that it is the repair that mends the page.
my $node = Bgverify->launch('primary', conf => 'bgwriter_lru_maxpages = 0');
my $standby = $node->launch_standby('standby');
my $mount = $ENV{BGV_MOUNT_EXT4};
my @damaged;

sub create
{
	my ($table, $clause) = @_;
	$node->sql(<<"SQL");
CREATE TABLE $table (id int PRIMARY KEY, n int, mark text) WITH (fillfactor = 50) @{[ $clause // '' ]};
INSERT INTO $table SELECT i, 0, md5('$table' || i) FROM generate_series(1, 500) i;
VACUUM (FREEZE) $table;
CHECKPOINT;
SQL
	return $node->file_of($table);
}

sub find
{
	my ($relation, $kind) = @_;
	my ($id, $found) = split /\|/,
	  $node->sql("SELECT id, (kind, repairable) FROM bgverify.verify_relation('$relation', false)");
	is($found, "($kind,t)", "$relation: found, and repairable");
	return $id;
}

sub repair
{
	my ($relation, $id) = @_;
	like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^t\|Wrote/, "$relation: repaired");
	is($node->sql("SELECT closed_reason FROM bgverify.finding_history WHERE id = $id"),
		'repaired', "$relation: history says so");
	is($node->sql("SELECT kind FROM bgverify.verify_relation('$relation', false)"),
		'', "$relation: the disk is good");
	return;
}

# Row 1, in block 0, is updated before, throughout and after the repair.  Each
# update is tallied in another table by the same transaction.
sub repair_while_updating
{
	my ($table, $id) = @_;
	my $session = $node->session;
	my $tally = "SELECT n FROM tally WHERE name = '$table'";

	$node->sql("INSERT INTO tally VALUES ('$table', 0, false)");
	$session->{send}->(<<"SQL");
DO \$\$ DECLARE done bool := false; BEGIN WHILE NOT done LOOP
	UPDATE $table SET n = n + 1 WHERE id = 1;
	UPDATE tally SET n = n + 1 WHERE name = '$table' RETURNING stop INTO done;
	COMMIT;
	PERFORM pg_sleep(0.001);
END LOOP; END \$\$
SQL
	$node->wait_for_sql("SELECT ($tally) > 0");
	is($node->findings('repairable'), 't', "$table: still repairable once updated");
	repair($table, $id);
	$node->wait_for_sql("SELECT ($tally) > " . $node->sql($tally));
	$node->sql("UPDATE tally SET stop = true WHERE name = '$table'");
	is($session->{run}->(''), '', "$table: no update failed");
	$session->{finish}->();
	return;
}

sub check_contents
{
	my ($server, $when) = @_;
	for my $table (@damaged)
	{
		is( $server->sql(<<"SQL"), '500|500|t', "$table: right $when");
SELECT count(*), count(DISTINCT id) FILTER (WHERE mark = md5('$table' || id)),
	sum(n) = coalesce((SELECT n FROM tally WHERE name = '$table'), 0) FROM $table
SQL
	}
	return;
}

$node->sql('CREATE TABLE tally (name text, n int, stop bool)');

my $file = create('flipped');
Bgverify::flip_bit($file, 1 .. 3);
my $id = find('flipped', 'checksum');
$node->verify;
is($node->findings('id'), $id, 'nothing is repaired unasked');
like($node->sql_error("CREATE ROLE watcher IN ROLE pg_monitor; SET ROLE watcher; SELECT bgverify.repair($id)"),
	qr/permission denied/, 'or for a monitor');
my $start = $node->lsn('insert');
repair('flipped', $id);
my $filenode = $file =~ s{.*/}{}r;
my ($wal) = run_command([ 'pg_waldump', '-p', $node->data_dir . '/pg_wal', '-s', $start, '-e', $node->lsn('flush') ]);
is(join(' ', $wal =~ m{desc: FPI .*/$filenode blk (\d+) FPW}g), '1 2 3', 'each page is logged whole');

$file = $node->file_of('flipped_pkey');
$node->sql('SELECT n FROM flipped WHERE id = 1');
Bgverify::flip_bit($file, 1);
repair('flipped_pkey', find('flipped_pkey', 'checksum'));

$node->sql('CREATE DATABASE app');
Bgverify::flip_bit($node->create_table('orders', 1000, 'app'), 1);
$node->verify;
like($node->sql($node->findings('advice') =~ /run: (.*)/), qr/^t\|Wrote/, 'the advice works from another database');
$node->sql('DROP DATABASE app');

Bgverify::write_page(create('zeroed'), 1, "\0" x 8192);
repair('zeroed', find('zeroed', 'zeroed_page'));

$file = create('stale');
my $old_page = Bgverify::read_page($file, 0);
$node->sql(q{UPDATE stale SET n = 7 WHERE id = 1; INSERT INTO tally VALUES ('stale', 7); CHECKPOINT});
Bgverify::write_page($file, 0, $old_page);
repair('stale', find('stale', 'lost_write'));

Bgverify::flip_bit(create('busy'), 0);
repair_while_updating('busy', find('busy', 'checksum'));
push @damaged, qw(flipped zeroed stale busy);

$node->sql('CREATE UNLOGGED TABLE unlogged AS SELECT 1 AS id; SELECT id FROM unlogged');
$node->restart;
$node->sql('SELECT id FROM unlogged');
Bgverify::flip_bit($node->file_of('unlogged'), 0);
repair('unlogged', find('unlogged', 'checksum'));

# Flips a bit on the medium, underneath the OS cache.
sub damage_medium
{
	my ($path, $block) = @_;
	my $page = Bgverify::read_page($path, $block);

	system_or_bail('sync', $path);
	my $image = Bgverify::read_bytes("$mount.img", 0, -s "$mount.img");
	my $offset = index $image, substr $page, 4096;
	die "block $block of $path is not in the image" if $offset < 0;
	Bgverify::write_bytes("$mount.img", $offset + 4000, substr($image, $offset + 4000, 1) ^ "\x10");
	return;
}

SKIP:
{
	skip 'no loop-mounted ext4 image; run as root for one', 1 unless $mount;

	# The standby keeps its in-place tablespace in its own data directory.
	$standby->configure(allow_in_place_tablespaces => 'on');
	$node->sql(q{SET allow_in_place_tablespaces = on; CREATE TABLESPACE medium LOCATION ''});
	my ($link) = glob $node->data_dir . '/pg_tblspc/*';
	$node->while_stopped(
		sub {
			system_or_bail('mv', $link, "$mount/repair");
			symlink "$mount/repair", $link or die "$link: $!";
		});
	my %file = map { $_ => create($_, 'TABLESPACE medium') } qw(cached cached_busy evicted);
	$node->restart;

	damage_medium($file{cached}, 0);
	repair('cached', find('cached', 'checksum'));
	damage_medium($file{cached_busy}, 0);
	repair_while_updating('cached_busy', find('cached_busy', 'checksum'));
	push @damaged, qw(cached cached_busy);

	damage_medium($file{evicted}, 0);
	$id = find('evicted', 'checksum');
	Bgverify::evict($file{evicted});
	is($node->findings('repairable'), 'f', 'an evicted copy is not repairable');
	like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^f\|.*neither shared buffers nor the OS cache/,
		'and is refused');
	$node->sql('DROP TABLE evicted');
}

check_contents($node, 'on the primary');
$node->wait_for_catchup($standby);
check_contents($standby, 'on the standby');
$_->stop('immediate') for $standby, $node;
Bgverify::evict($_) for $mount ? grep { -f } glob "$mount/repair/*/*/*" : ();
$_->start for $node, $standby;
$node->wait_for_catchup($standby);
check_contents($node, 'after a crash');
check_contents($standby, 'on the standby after a crash');
is($node->verify . $node->findings, 'clean', 'the primary is clean');

# With no peers, a standby's advice is for its primary.
$node->sql('CHECKPOINT');
$node->wait_for_catchup($standby);
$standby->restart;
$standby->sql('SELECT count(*) FROM flipped');
$file = $standby->file_of('flipped');
Bgverify::flip_bit($file, 5);
my $bad_page = Bgverify::read_page($file, 5);
$standby->verify;
like($standby->findings('repairable, advice'), qr/^f\|.*connect to the primary/, 'a standby has no copy of its own');
like($standby->sql('SELECT r.* FROM bgverify.findings, bgverify.repair(id) r'),
	qr/^f\|A standby gets its pages from its primary/, 'and refuses');
ok(Bgverify::read_page($file, 5) eq $bad_page, 'with nothing changed');
like($node->sql($standby->findings('advice') =~ /run: (.*)/), qr/^1\|0\|/, 'its advice resends the page');
Peers::settle($node, $standby);
is($standby->verify . $standby->findings, 'clean', 'which mends it');
$standby->stop;

$node->sql('DROP TABLE cached, cached_busy; DROP TABLESPACE medium') if $mount;

done_testing();
