# Each earlier release is built from git and stores all that it can.  This one
# then opens it whole.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Receiver qw(of_type);
use Test::More;

my %releases = split ' ', slurp_file('t/releases');

# Returns the folder in which the release was built, or nothing without history.
sub build
{
	my ($version) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir();
	my $archive = ($ENV{BGV_RELEASES} // $folder) . "/$version.tar";

	-e $archive or run_log([ qw(git archive -o), $archive, $releases{$version} ]) or return;
	system_or_bail('tar', '-C', $folder, '-xf', $archive);

	# The tests may run as another user than the one who owns a compiler cache.
	local @ENV{qw(MAKEFLAGS CCACHE_DISABLE)} = ('', 1);
	system_or_bail(qw(make -s -j2 PG_CFLAGS=-O0 -C), $folder, split /\n/, $ENV{BUILD_FLAGS} // '');
	return $folder;
}

# Some builds of the server cannot be moved, so both libraries serve the same
# installation.  Only the path by which the functions name theirs differs.
sub name_library
{
	my ($node, $path) = @_;
	return $node->sql(
		"UPDATE pg_proc SET probin = '$path' WHERE pronamespace = 'bgverify'::regnamespace");
}

my %stored = (
	findings => 'SELECT id, severity, kind, datname, relation, table_name, fork, first_block, last_block,'
	  . ' path, detail, first_seen, acknowledged_at, note FROM bgverify.findings ORDER BY id',
	'finding history' => 'SELECT node_id, id, kind, relation, first_seen, note, closed_at, closed_reason'
	  . ' FROM bgverify.finding_history ORDER BY id',
	'pass history' => 'SELECT node_id, pass_id, started_at, outcome, pages_verified'
	  . ' FROM bgverify.pass_history ORDER BY pass_id',
	evidence => 'SELECT id, block, md5(page) FROM bgverify.finding_history, bgverify.evidence(id) ORDER BY 1, 2',
	'times of verification' => q{SELECT relation, last_verified FROM bgverify.relations
		WHERE relation ~ '^public' AND last_verified IS NOT NULL ORDER BY 1},
	status => 'SELECT health, state, last_pass_finished FROM bgverify.status',
	counters => 'SELECT findings_total, passes_total, pages_verified_total,'
	  . ' last_complete_pass_timestamp_seconds FROM bgverify.metrics',
	q{a user's views} => 'SET ROLE operator; SELECT id, health, errors FROM overview ORDER BY id',
	q{a user's grants} => q{SELECT proname FROM pg_proc WHERE pronamespace = 'bgverify'::regnamespace
		AND proname IN ('verify_relation', 'verify_cluster', 'acknowledge', 'repair', 'pause')
		AND has_function_privilege('operator', oid, 'EXECUTE') ORDER BY 1});

sub store_with_release
{
	my ($node, $receiver) = @_;
	my %files = map { $_ => $node->create_table($_, 2000) } qw(damaged mended);

	# Never vacuumed, so that only the ledger knows that its pages held data.
	$node->sql(<<'SQL');
CREATE TABLE witnessed AS SELECT i, md5(i::text) FROM generate_series(1, 2000) i;
CREATE ROLE operator IN ROLE pg_monitor;
GRANT EXECUTE ON FUNCTION bgverify.verify_relation, bgverify.acknowledge, bgverify.repair TO operator;
CREATE VIEW overview AS SELECT f.*, s.health, m.open_errors AS errors
FROM bgverify.findings f, bgverify.status s, bgverify.metrics m;
CREATE VIEW details AS SELECT p.phase, e.name, r.relation, h.outcome, f.closed_reason
FROM bgverify.progress p, bgverify.endpoints e, bgverify.relations r, bgverify.pass_history h, bgverify.finding_history f;
GRANT SELECT ON overview TO operator;
CHECKPOINT;
SQL
	$files{witnessed} = $node->file_of('witnessed');
	Receiver::set_webhooks($node, $receiver->endpoints('ops'));
	$receiver->answer('ops', 503);
	$node->while_stopped(
		sub {
			Bgverify::flip_bit($files{damaged}, 3, 4, 9);
			Bgverify::flip_bit($files{mended}, 1);
		});
	$node->verify;
	Bgverify::flip_bit($files{mended}, 1);
	$node->verify;
	$node->sql(q{SELECT bgverify.acknowledge(1, U&'caf\00E9, "disk" 2'), bgverify.pause()});
	$receiver->wait_for('ops');
	return %files;
}

for my $version (sort keys %releases)
{
  SKIP:
	{
		my $folder = build($version);

		BAIL_OUT("release $version is not in the git history") if !$folder && $ENV{BGV_NEED_RELEASES};
		skip "release $version cannot be built without the git history", 1 if !$folder;
		is(slurp_file($_), slurp_file("$folder/$_"), "$_ is as it was released")
		  for map { substr $_, 1 + length $folder } glob "$folder/sql/*.sql";

		my $receiver = Receiver->new;
		my $node = Bgverify->launch("from_$version", extension => 0,
			conf => "dynamic_library_path = '$folder:\$libdir'");
		$node->sql("CREATE EXTENSION bgverify VERSION '$version'");
		name_library($node, 'bgverify');
		like(slurp_file('/proc/' . $node->worker_pid('sweeper') . '/maps'),
			qr{\Q$folder\E/bgverify\.so}, "release $version runs");

		my %files = store_with_release($node, $receiver);
		my %before = map { $_ => $node->sql($stored{$_}) } keys %stored;
		is($node->findings('first_block, last_block') . "\n" . $before{evidence} =~ tr/\n//,
			"3|4\n9|9\n3", 'it has two open findings, and four pages of evidence');

		name_library($node, '$libdir/bgverify');
		$node->append_conf('postgresql.conf', q{dynamic_library_path = '$libdir'});
		$node->restart;
		$node->sql('ALTER EXTENSION bgverify UPDATE');
		for my $what (sort keys %stored)
		{
			is($node->sql($stored{$what}), $before{$what} || 'something', "kept: $what");
		}
		is($node->sql('SELECT count(*) FROM details'), 0, 'views on the other views work too');

		$receiver->answer('ops', 200);
		$node->restart;
		ok($receiver->wait_for('ops', of_type('finding.closed')), 'the pending alerts are delivered');
		is($node->sql($stored{$_}), $before{$_}, "kept in this release's own files: $_")
		  for qw(findings evidence);

		is($node->sql_error($stored{evidence}), '', 'old evidence matches its new checksums');
		Bgverify::flip_bit($node->data_dir . '/bgverify/evidence/1-3', 0);
		like($node->sql_error($stored{evidence}), qr/1-3" does not match/, 'until it rots');

		$node->while_stopped(sub { Bgverify::write_page($files{witnessed}, 5, "\0" x Bgverify::PAGE) });
		is($node->verify('pass_id, outcome, errors'), '3|findings|3', 'passes count on');
		is( $node->findings('id, kind, relation, first_block'),
			"1|checksum|public.damaged|3\n2|checksum|public.damaged|9\n4|zeroed_page|public.witnessed|5",
			'the old ledger is the witness of a page that was zeroed since');

		$node->while_stopped(sub { Bgverify::flip_bit($files{damaged}, 3, 4, 9) });
		$node->verify;
		is($node->sql('SELECT id, closed_reason, note IS NOT NULL FROM bgverify.finding_history WHERE id < 3 ORDER BY 1'),
			"1|verified|t\n2|verified|f", 'old findings close in their old rows');
		unlike($node->log_text, qr/starts afresh/, 'nothing was set aside');
		$node->stop;
	}
}

done_testing;
