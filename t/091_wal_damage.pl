# Damage in the WAL is a finding for as long as something needs that WAL.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('wal', conf => "wal_keep_size = 0\nbgverify.pass_interval = 1d");
my $data = $node->data_dir;
$node->sql('CREATE TABLE t (i int, filler text)');

# Writes some pages of WAL.  Returns the file and offset of a byte in the middle.
sub write_wal
{
	my $start = $node->sql('SELECT pg_current_wal_insert_lsn()');

	$node->sql(q{SELECT pg_logical_emit_message(true, 'test', repeat('x', 40000));
		INSERT INTO t SELECT generate_series(1, 500)});
	my ($name, $offset) = split /\|/,
	  $node->sql("SELECT * FROM pg_walfile_name_offset('$start'::pg_lsn + 20000)");
	return ("pg_wal/$name", $offset - $offset % 8192 + 4000);
}

sub flip
{
	my ($path, $offset) = @_;
	Bgverify::write_bytes("$data/$path", $offset, Bgverify::read_bytes("$data/$path", $offset, 1) ^ "\x10");
	return;
}

sub next_segment
{
	$node->sql('SELECT pg_switch_wal(); INSERT INTO t VALUES (1)');
	return;
}

sub last_reason
{
	return $node->sql('SELECT closed_reason FROM bgverify.finding_history ORDER BY id DESC LIMIT 1');
}

my ($path, $offset) = write_wal();
is($node->verify, 'clean', 'sound WAL is clean');
flip($path, $offset);
is($node->verify, 'findings', 'a pass checks WAL again that was sound when followed');
is($node->findings('severity, kind, path'), "error|wal|$path", 'the finding names the segment');
like($node->findings('detail'), qr{at 0/[0-9A-F]+ \(needed by crash recovery\)}, 'the position, and the need');
like($node->findings('advice'), qr/base backup.*run: CHECKPOINT;$/, 'and what to do');
like($node->sql_error('SELECT bgverify.resolve(id) FROM bgverify.findings'),
	qr/still on disk/, 'it cannot be resolved away');
flip($path, $offset);
is($node->verify . last_reason(), 'cleanverified', 'it closes when the WAL is sound again');

$node->sql('CHECKPOINT');
($path, $offset) = split /\|/, $node->sql(
	q{SELECT 'pg_wal/' || file_name, file_offset FROM pg_control_checkpoint(), pg_walfile_name_offset(checkpoint_lsn)});
write_wal();
Bgverify::write_page("$data/$path", int($offset / 8192), "\0" x 8192);
$node->verify;
is($node->findings('kind, path'), "wal|$path", 'the page of the last checkpoint record is zeroed');
$node->sql('CHECKPOINT');
is($node->verify . last_reason(), 'cleandropped', 'a checkpoint ends the need');

next_segment();
$node->sql(q{CHECKPOINT; SELECT pg_create_physical_replication_slot('keeper', true)});
($path, $offset) = write_wal();
next_segment();
my ($middle) = write_wal();
next_segment();
$node->sql('CHECKPOINT');
is($node->verify, 'clean', 'sound WAL behind a slot is clean');
flip($path, $offset);
$node->verify;
like($node->findings('path, detail'), qr/^\Q$path\E.*needed by slot "keeper"\)/, 'damage behind a slot');
$node->restart;
rename "$data/$middle", "$data/aside" or die $!;
$node->verify;
is($node->findings('path'), "$path\n$middle", 'it outlives a restart, and a later hole is found too');
like($node->findings('detail'), qr/file is missing/, 'as a missing file');
rename "$data/aside", "$data/$middle" or die $!;
truncate "$data/$middle", 8192 or die $!;
$node->verify;
like($node->findings('detail'), qr/too short/, 'and so is a short file');
$node->sql(q{SELECT pg_drop_replication_slot('keeper')});
is($node->verify, 'clean', 'both close with the slot');

# Too large to decode in fixed memory.
$node->sql(q{SELECT pg_logical_emit_message(true, 'test', repeat('x', 20000000))});
($path, $offset) = write_wal();
is($node->verify, 'clean', 'a huge record is stepped over');
flip($path, $offset);
is($node->verify, 'findings', 'and what follows it is checked');
$node->sql('CHECKPOINT');
$node->verify;

($path, $offset) = write_wal();
flip($path, $offset);
$node->sql('CHECKPOINT');
is($node->verify, 'clean', 'damage that nothing needs is no finding');
like($node->log_text, qr/WARNING:  bgverify could not read WAL at \S+ in file "\Q$path\E"/, 'but is logged');

next_segment();
$node->sql('SELECT pg_switch_wal()');
($path) = write_wal();
$node->verify;
flip($path, 60);
$node->verify;
is($node->findings('path'), $path, 'damage in the first record of a segment');
$node->sql('CHECKPOINT');
is($node->verify . last_reason(), 'cleandropped', 'does not spoil the rest of it');

flip(write_wal());
$node->verify;
$node->stop('immediate');
$node->start;
$node->sql('INSERT INTO t SELECT generate_series(1, 5000); CHECKPOINT');
is($node->verify, 'findings', 'a finding stays if recovery has stopped at its damage');
like($node->findings('detail'), qr/written over/, 'and says so');
$node->sql('SELECT bgverify.resolve(id) FROM bgverify.findings');

$node->sql('SELECT bgverify.pause()');
$node->configure('bgverify.enabled' => 'on');
my $passes = $node->sql('SELECT passes_total FROM bgverify.metrics');
flip(write_wal());
$node->sql('SELECT bgverify.resume()');
$node->wait_for_sql('SELECT kind FROM bgverify.findings', 'wal');
$node->sql('CHECKPOINT');
$node->wait_for_sql('SELECT count(*) = 0 FROM bgverify.findings');
$node->wait_for_sql('SELECT wal_lag_bytes = 0 AND wal_verified_ratio < 1 FROM bgverify.metrics');
is($node->sql('SELECT passes_total FROM bgverify.metrics'), $passes,
	'following finds damage, closes it and reads on, with no pass');

my $archive = $node->archive_dir;
$node->append_conf('postgresql.conf', <<"CONF");
bgverify.enabled = off
archive_mode = on
archive_command = 'test -e $archive/open && cp %p $archive/%f'
CONF
next_segment();
$node->sql('CHECKPOINT');
$node->restart;
next_segment();
($path, $offset) = write_wal();
next_segment();
$node->sql('CHECKPOINT');
is($node->verify, 'clean', 'sound WAL that waits for the archive is clean');
flip($path, $offset);
$node->verify;
like($node->findings('detail'), qr/needed by the archive\)/, 'damage that waits for the archive');
flip($path, $offset);
is($node->verify, 'clean', 'closes if it is mended in time');
rename "$data/$path", "$data/aside" or die $!;
$node->verify;
like($node->findings('path, detail'), qr/^\Q$path\E.*file is missing/, 'a hole in what waits for the archive');
rename "$data/aside", "$data/$path" or die $!;
is($node->verify, 'clean', 'closes when the file is back');
flip($path, $offset);
$node->verify;
Bgverify::write_bytes("$archive/open", 0, 'x');
next_segment();
Bgverify::wait_until('the archive', sub { -e "$data/$path" =~ s{pg_wal/(.*)}{pg_wal/archive_status/$1.done}r });
$node->sql('CHECKPOINT');
is($node->verify, 'findings', 'but stays once it is archived');
like($node->findings('advice'), qr/archive may hold.*bgverify\.resolve/, 'with new advice');
$node->sql('SELECT bgverify.resolve(id) FROM bgverify.findings');
is($node->verify . last_reason(), 'cleanresolved', 'until it is resolved');

unlink "$archive/open";
flip(write_wal());
$node->verify;
$node->append_conf('postgresql.conf', 'archive_mode = off');
$node->restart;
is($node->verify, 'findings', 'nor does a change of settings close one that was bound for the archive');

done_testing();
