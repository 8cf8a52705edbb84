# A step of the clock stops no schedule, retry or warning, and raises no alarm.
use strict;
use warnings;

use Bgverify;
use Receiver;
use Test::More;

use constant DAY => 24 * 60 * 60;

my $odd = Bgverify::use_odd_system();
my $receiver = Receiver->new;
my $node = Bgverify->launch('clock');
my $table = $node->create_table('t', 2000);
my $clock = 0;

sub step
{
	my ($seconds) = @_;

	symlink $clock += $seconds, "$odd/next" or die "$odd: $!";
	rename "$odd/next", "$odd/clock_step" or die "$odd: $!";
	return;
}

# configure() goes by the time of the last reload.
sub set
{
	my (%settings) = @_;

	$node->append_conf('postgresql.conf', "bgverify.$_ = '$settings{$_}'") for keys %settings;
	$node->reload;
	$node->wait_for_sql("SELECT current_setting('bgverify.$_')", $settings{$_}) for keys %settings;
	return;
}

sub more_of
{
	my ($count) = @_;
	return $node->wait_for_sql("SELECT ($count) > " . $node->sql($count));
}

Receiver::set_webhooks($node, $receiver->endpoints('ops'));
set(overdue_after => '1h');
$node->verify;
for my $seconds (10 * DAY, -20 * DAY)
{
	step($seconds);
	is( $node->sql(<<'SQL'), 'ok|1|t|t', "a step of $seconds s raises no alarm");
SELECT s.health, up, heartbeat_age_seconds BETWEEN 0 AND 30,
	extract(epoch FROM now()) - last_complete_pass_timestamp_seconds BETWEEN 0 AND 600
FROM bgverify.status s, bgverify.metrics
SQL
}
cmp_ok(abs($node->sql('SELECT extract(epoch FROM now())') - time - $clock), '<', 600, 'the server sees the steps');

my %steps = (
	'a step back' => sub { step(-DAY) },
	'a step back while stopped' => sub { $node->while_stopped(sub { step(-DAY) }) });
for my $name (sort keys %steps)
{
	my $step = $steps{$name};

	$node->sql('SELECT bgverify.verify_cluster(false, true)');
	$step->();
	is($node->sql('SELECT health FROM bgverify.status'), 'ok', "$name: no warning comes early");
	set(overdue_after => '1s');
	ok($node->wait_for_sql('SELECT pass_overdue FROM bgverify.metrics', 1), "$name: the overdue warning comes");

	set(overdue_after => '1h', deep_interval => '1s', pass_interval => '1s', enabled => 'on');
	ok(more_of('SELECT count(*) FROM bgverify.pass_history WHERE deep'), "$name: passes and deep checks go on");
	set(deep_interval => 0, enabled => 'off');

	Bgverify::flip_bit($table, 3);
	$node->verify;
	my $id = $node->findings('id');
	my $about_it = sub { grep { $_->{id} == $id } @{ $_->{json}{data}{findings} } };
	$receiver->wait_for('ops', $about_it);
	$step->();
	set(remind_after => '1s');
	ok($receiver->wait_for('ops', sub { $about_it->() && $_->{json}{data}{reminder} }), "$name: reminders go on");
	set(remind_after => 0);
	Bgverify::flip_bit($table, 3);
	$node->verify;
}

my $locker = $node->session;
$locker->{run}->('BEGIN; LOCK t');
Bgverify::flip_bit($table, 5);
is($node->verify, 'incomplete', 'a suspect waits for a lock');
step(-DAY);
$locker->{finish}->();
ok($node->wait_for_sql('SELECT first_block FROM bgverify.findings', 5), 'and is retried after a step back');

# These close when a check no longer sees them.
Bgverify::flip_bit($table, 5);
unlink $node->file_of('t_pkey');
truncate $node->data_dir . '/base/1/pg_filenode.map', 100;
$node->verify;
my $open = $node->findings('id, kind');
like($open, qr/missing_file\n.*control_file/, 'two findings are open');
for my $seconds (DAY, -2 * DAY)
{
	step($seconds);
	$node->verify;
	is($node->findings('id, kind'), $open, "a step of $seconds s closes neither");
}

my $sweeper = $node->worker_pid('sweeper');
kill 'STOP', $sweeper;
step(-DAY);
ok($node->wait_for_sql('SELECT heartbeat_age_seconds > 1 FROM bgverify.metrics'), 'a silent sweeper shows after a step back');
kill 'CONT', $sweeper;

done_testing;
