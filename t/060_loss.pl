# Lost pages and files pass every checksum.  Each loss is found, stays open over
# later passes, and closes when the data is back or its relation is gone.
use strict;
use warnings;

use Bgverify;
use File::Copy qw(copy);
use Test::More;

use constant { PAGE => Bgverify::PAGE, SEGMENT => 2**30 };

# The WAL would be a witness of its own.
my $node = Bgverify->launch('loss', conf => 'bgverify.follow_wal = off');

sub contents { return Bgverify::read_bytes($_[0], 0, -s $_[0]) }
sub zero { return Bgverify::write_page($_[0], $_[1], "\0" x PAGE) }
sub resize { return truncate($_[0], $_[1]) || die "$_[0]: $!" }

# No map of a table that was never vacuumed vouches for its pages.
sub create_unvacuumed
{
	my ($name) = @_;
	$node->sql("CREATE TABLE $name AS SELECT i, md5(i::text) FROM generate_series(1, 20000) i");
	return $node->file_of($name);
}

# Each fault has a relation of its own: how it is planted, and what is reported.
sub check_faults
{
	my ($server, %faults) = @_;
	my %file = map { $_ => $server->file_of($_) } keys %faults;
	my %original;

	$server->while_stopped(
		sub {
			$original{$_} = contents($file{$_}) for keys %faults;
			$faults{$_}[0]->($file{$_}) for keys %faults;
		});
	is($server->verify, 'findings', $server->name . ': the pass has findings');
	for my $name (sort keys %faults)
	{
		is( $server->sql(
				'SELECT severity, kind, first_block, last_block '
				  . "FROM bgverify.findings WHERE relation = 'public.$name'"),
			$faults{$name}[1], $server->name . ": $name");
	}
	my $columns = 'id, severity, kind, relation, first_block, last_block';
	my $open = $server->findings($columns);
	is(scalar(split /\n/, $open), scalar(keys %faults), 'nothing else is reported');
	$server->verify;
	$server->restart;
	$server->verify;
	is($server->findings($columns), $open, 'all stay open over passes and a restart');
	$server->while_stopped(
		sub { Bgverify::write_bytes($file{$_}, 0, $original{$_}) for keys %faults });
	is($server->verify . $server->findings, 'clean', 'all close when the data is back');
	return;
}

# The catalog and the visibility map need no earlier pass.
$node->create_table($_) for qw(zeroed emptied cut removed a b c d);
check_faults(
	$node,
	zeroed => [ sub { zero($_[0], 7) }, 'error|zeroed_page|7|7' ],
	emptied => [ sub { resize($_[0], 0) }, 'error|file_size|0|166' ],
	cut => [ sub { resize($_[0], 100 * PAGE) }, 'error|file_size|100|166' ],
	removed => [ sub { unlink $_[0] }, 'error|missing_file||' ],
	a_pkey => [ sub { zero($_[0], 0) }, 'error|zeroed_page|0|0' ],
	b_pkey => [ sub { resize($_[0], 0) }, 'error|file_size||' ],
	c_pkey => [ sub { unlink $_[0] }, 'error|missing_file||' ]);

# Other losses need the word of an earlier pass.
create_unvacuumed($_) for qw(new_zeroed new_cut new_emptied);
$node->create_table('grown', 1200);
$node->sql('INSERT INTO grown SELECT i, md5(i::text) FROM generate_series(1201, 2400) i; CHECKPOINT');
is($node->verify, 'clean', 'a pass sees the new tables');
my $standby = $node->launch_standby('standby');
check_faults(
	$node,
	new_zeroed => [ sub { zero($_[0], $_) for 7, 8 }, 'error|zeroed_page|7|8' ],
	new_cut => [ sub { resize($_[0], 100 * PAGE) }, 'error|file_size|100|166' ],
	new_emptied => [ sub { resize($_[0], 0) }, 'error|file_size|0|166' ],
	grown => [ sub { resize($_[0], 15 * PAGE) }, 'warning|file_size|15|19' ],
	a_pkey => [ sub { zero($_[0], 9) }, 'error|zeroed_page|9|9' ],
	d_pkey => [ sub { resize($_[0], 50 * PAGE) }, 'error|file_size|50|56' ]);

$node->wait_for_catchup($standby);
is($standby->verify, 'clean', 'a healthy standby');
check_faults(
	$standby,
	zeroed => [ sub { zero($_[0], 7) }, 'error|zeroed_page|7|7' ],
	removed => [ sub { unlink $_[0] }, 'error|missing_file||' ],
	new_cut => [ sub { resize($_[0], 100 * PAGE) }, 'error|file_size|100|166' ],
	a_pkey => [ sub { zero($_[0], 9) }, 'error|zeroed_page|9|9' ]);

# Replay makes the missing file anew, with only the page that it changes.
my $replayed = $standby->file_of('new_emptied');
$standby->while_stopped(sub { unlink $replayed });
$standby->verify;
$node->sql('DELETE FROM new_emptied WHERE i = 20000');
$node->wait_for_catchup($standby);
$standby->sql('CHECKPOINT');
$standby->verify;
ok(-s $replayed, 'replay has made a file');
is($standby->findings, 'error|missing_file|public.new_emptied||', 'which closes nothing');
$standby->stop;

# The server puts lost blocks to new use, which brings no row back.
my %file = map { $_ => $node->file_of($_) } qw(new_zeroed new_cut);
$node->while_stopped(
	sub { zero($file{new_zeroed}, 166); resize($file{new_cut}, 100 * PAGE) });
my $lost = "error|file_size|public.new_cut|100|166\nerror|zeroed_page|public.new_zeroed|166|166";
is( $node->sql(
		q{SELECT f.kind FROM unnest('{new_cut,new_zeroed}'::regclass[]) r, bgverify.verify_relation(r, false) f}),
	"file_size\nzeroed_page", 'verify_relation knows what the last pass saw');
$node->sql("VACUUM (TRUNCATE false) $_; "
	  . "INSERT INTO $_ SELECT i, md5(i::text) FROM generate_series(1, 20000) i; VACUUM $_; CHECKPOINT")
  for keys %file;
ok(Bgverify::read_page($file{new_zeroed}, 166) =~ /[^\0]/, 'the zeroed page is in use again');
$node->verify for 1, 2;
is($node->findings, $lost, 'new rows in lost blocks close nothing');
is( $node->sql(
		'SELECT relation, open_findings FROM bgverify.relations WHERE open_findings > 0 ORDER BY 1'),
	"public.new_cut|1\npublic.new_zeroed|1", 'the relations view counts them');
$node->sql('TRUNCATE new_cut; DROP TABLE new_zeroed');
is($node->verify . $node->findings, 'clean', 'truncating or dropping the table closes them');

# A loss that a lock hides from one pass must not be forgotten with its record.
my $locked = create_unvacuumed('locked');
$node->configure(max_prepared_transactions => 1);
$node->sql('CHECKPOINT');
$node->verify;
$node->while_stopped(sub { zero($locked, 7); resize($locked, 100 * PAGE) });
$node->sql(q{BEGIN; LOCK locked; PREPARE TRANSACTION 'lock'});
$node->verify;
is($node->findings, '', 'a locked table is not judged');
$node->restart;
$node->sql(q{ROLLBACK PREPARED 'lock'});
$node->verify;
is($node->findings,
	"error|zeroed_page|public.locked|7|7\nerror|file_size|public.locked|100|166",
	'its losses are found after the lock and a restart');
$node->sql('DROP TABLE locked');

# A lost write: the old page has a right checksum.
my $table = $node->create_table('lost');
my $old = Bgverify::read_page($table, 0);
$node->sql('DELETE FROM lost WHERE id = 5; VACUUM (INDEX_CLEANUP ON) lost; CHECKPOINT');
my $new = Bgverify::read_page($table, 0);
is($node->verify, 'clean', 'a write that arrived');
Bgverify::write_page($table, 0, $old);
$node->verify;
is($node->findings, 'error|lost_write|public.lost|0|0', 'a lost write');
$node->restart;
$node->verify;
is($node->sql('SELECT count(*) FROM lost'), 20_000, 'the deleted row returns');
is($node->findings, 'error|lost_write|public.lost|0|0', 'it stays open without the buffer');
$node->while_stopped(sub { Bgverify::write_page($table, 0, $new) });
is($node->verify . $node->findings, 'clean', 'it closes with the newer page');

# A file from a later state of the cluster, in an older copy.
$node->backup('older');
$node->sql('SELECT pg_switch_wal(); DELETE FROM lost WHERE id = 6; CHECKPOINT');
my $older = bless PostgreSQL::Test::Cluster->new('older'), 'Bgverify';
$older->init_from_backup($node, 'older');
$older->start;
is($older->verify, 'clean', 'a restored backup');
my $older_file = $older->file_of('lost');
$node->sql('SELECT pg_switch_wal(); DELETE FROM lost WHERE id = 7; CHECKPOINT');
$older->while_stopped(sub { copy($table, $older_file) or die "$older_file: $!" });
$older->verify;
is($older->findings, 'error|future_lsn|public.lost|0|0', 'an LSN beyond the end of WAL');
$older->sql('CREATE TABLE filler (); DROP TABLE filler; SELECT pg_switch_wal()') for 1 .. 4;
$older->verify;
is($older->findings, 'error|future_lsn|public.lost|0|0', 'it stays open when WAL has caught up');
$older->stop;

# Three segments, sparse.  pg_checksums would read them all, so checksums are off.
$node->stop;
$node = Bgverify->launch('segments', checksums => 0, conf => 'bgverify.read_mode = cached');
$table = create_unvacuumed('large');
$node->while_stopped(
	sub {
		copy($table, "$table.$_") or die "$table: $!" for 1, 2;
		resize($_, SEGMENT) for $table, "$table.1";
	});
my $check = q{SELECT severity, kind, first_block, last_block, right(path, 2) }
  . q{FROM bgverify.verify_relation('large', false)};
is($node->verify . $node->findings, 'clean', 'three healthy segments');
rename "$table.1", "$table.away" or die "$table.1: $!";
$node->verify;
is($node->findings, 'error|missing_file|public.large|131072|262143', 'a middle segment removed');
Bgverify::write_page("$table.1", SEGMENT / PAGE - 1, "\0" x PAGE);
is($node->sql($check), 'error|missing_file|131072|262143|.1', 'zeros in its place close nothing');
rename "$table.away", "$table.1" or die "$table.1: $!";
resize("$table.1", 100 * PAGE);
resize($table, SEGMENT + PAGE);
is( $node->sql("$check ORDER BY first_block") =~ s/\|\d\d\n/\n/r,
	"error|file_size|131071|131071\nerror|file_size|131172|262143|.1",
	'an oversized segment, and a short one');
copy("$table.2", "$table.1") or die "$table.1: $!";
resize($_, SEGMENT) for $table, "$table.1";
is($node->sql($check), '', 'they close with the right size and data');
unlink "$table.2" or die "$table.2: $!";
is($node->sql($check) =~ s/\|[^|]*$//r, 'error|file_size|262144|262310', 'the last segment removed');

done_testing();
