# A read that meets a write in flight is never a finding.
use strict;
use warnings;

use Bgverify;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Bgverify->launch('torn', conf => <<'CONF');
shared_buffers = 128kB
synchronous_commit = off
log_checkpoints = off
bgverify.read_mode = cached
CONF

# Torn reads are rare, so nearly all that a pass reads is the hot table.
$node->sql(<<'SQL');
CREATE TABLE hot (id int, n int, pad char(100)) WITH (fillfactor = 50);
INSERT INTO hot SELECT i, 0, '' FROM generate_series(1, 1000) i;
CREATE TABLE cold AS SELECT generate_series(1, 1000);
CHECKPOINT;
SQL

sub keep_running
{
	my ($sql, @options) = @_;
	my $script = $node->basedir . '/' . length $sql;

	append_to_file($script, $sql);
	return IPC::Run::start(
		[ 'pgbench', '-n', '-T', 300, '-f', $script, @options, $node->connstr('postgres') ],
		'>&', '/dev/null');
}

my @load = (
	keep_running('UPDATE hot SET n = n + 1 WHERE id % 29 = 0'),
	keep_running('CHECKPOINT', '--rate', 10));
my $tears = q{SELECT suspects_dismissed_total >= 3 FROM bgverify.metrics};
my $found = 0;

# Short calls, as a long-lived snapshot would bloat the table and end the tears.
Bgverify::wait_until(
	'torn reads',
	sub {
		$found += length $node->sql("SELECT * FROM bgverify.verify_relation('hot', false);\n" x 300);
		return $node->sql($tears) eq 't';
	});
is($found, 0, 'tears were met, and dismissed');
is($node->verify, 'clean', 'a pass is clean') for 1 .. 3;

Bgverify::flip_bit($node->file_of('cold'), 2);
$node->verify;
is($node->findings, 'error|checksum|public.cold|2|2', 'real damage is still confirmed');
$_->kill_kill for @load;

# A bad page whose buffer is dirty is about to be overwritten.
$node->append_conf('postgresql.conf', "shared_buffers = 16MB\nbgwriter_lru_maxpages = 0");
$node->restart;
my $table = $node->create_table('t', 1000);
$node->sql('DROP TABLE cold; DELETE FROM t WHERE id = 1');
Bgverify::flip_bit($table, 0);
is($node->verify('outcome, pages_skipped'), 'clean|0', 'a dirty buffer is neither damage nor a skip');
$node->sql('CHECKPOINT');
is($node->verify, 'clean', 'the checkpoint mends the page');

done_testing();
