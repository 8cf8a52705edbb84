# What tools/monitoring ships, and alerts, against the real programs.
use strict;
use warnings;

use Bgverify;
use Cwd qw(abs_path);
use File::Basename qw(dirname);
use HTTP::Tiny;
use IPC::Cmd qw(can_run);
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Receiver;
use Test::More;

my $tools = abs_path(dirname(__FILE__) . '/../tools/monitoring');
my $scratch = PostgreSQL::Test::Utils::tempdir();
my $http = HTTP::Tiny->new(proxy => undef, http_proxy => undef, https_proxy => undef);
my $node = Bgverify->launch('monitoring');
my $table = $node->create_table('t', 500);
$node->sql('CREATE ROLE watcher LOGIN IN ROLE pg_monitor');
my $connection = $node->connstr('postgres') . ' user=watcher';

my @daemons;
END { local $? = $?; $_->kill_kill for @daemons }

# Starts a program on loopback, and returns its URL, or nothing if it is absent.
sub start_daemon
{
	my ($program, @options) = @_;
	return if !can_run($program);

	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	push @daemons, IPC::Run::start([ $program, "--web.listen-address=$address", @options ],
		'<', '/dev/null', '>&', "$PostgreSQL::Test::Utils::log_path/$program.log");
	Bgverify::wait_until($program, sub { $http->get("http://$address/metrics")->{success} });
	return "http://$address";
}

sub check_is
{
	my ($status, $pattern, @options) = @_;
	IPC::Run::run([ "$tools/check_bgverify", '-d', $connection, @options ], '>&', \my $output);
	is($? >> 8, $status, "check_bgverify exits with $status");
	return like($output, qr/\ABGVERIFY $pattern.*\n\z/, 'and says why in one line');
}

append_to_file("$scratch/am.yaml", "route: {receiver: none}\nreceivers: [{name: none}]\n");
my $alertmanager = start_daemon('prometheus-alertmanager', '--cluster.listen-address=',
	"--config.file=$scratch/am.yaml", "--storage.path=$scratch/am");
local $ENV{DATA_SOURCE_NAME} = "$connection sslmode=disable";
my $exporter = start_daemon('prometheus-postgres-exporter', '--disable-default-metrics',
	'--disable-settings-metrics', "--extend.query-path=$tools/queries.yaml");
Receiver::set_webhooks($node, "am.url = '$alertmanager/api/v2/alerts'\nam.format = alertmanager")
  if $alertmanager;

sub active_alerts
{
	return @{ decode_json($http->get("$alertmanager/api/v2/alerts")->{content}) };
}

check_is(3, 'UNKNOWN - No pass has completed yet.*last_pass_age=U ');
check_is(3, 'UNKNOWN - .*does not exist', '-d', $node->connstr('template1'));
$node->verify;
check_is(0, 'OK - .* \| errors=0;;0;0 warnings=0;0;;0 pages_verified=[1-9]\d*c last_pass_age=\d+s');
$node->while_stopped(sub {
	check_is(3, 'UNKNOWN - .*connect');
	Bgverify::flip_bit($_, 0) for $table, "${table}_vm";
});
$node->verify;
check_is(2, 'CRITICAL - 1 error is open.* \| errors=1;');

my @columns = sort split /\n/, $node->sql(
	q{SELECT attname FROM pg_attribute WHERE attrelid = 'bgverify.metrics'::regclass});
is_deeply([ sort(slurp_file("$tools/queries.yaml") =~ /^ +- (\w+):$/mg) ],
	\@columns, 'the query file lists every metric');

SKIP:
{
	skip 'prometheus-postgres-exporter is not installed', 2 if !$exporter;
	my %served = Bgverify::wait_until('the metrics',
		sub { $http->get("$exporter/metrics")->{content} =~ /^(bgverify_.*)/ms && $1 })
	  =~ /^bgverify_(\w+)\{.*\} (\S+)$/mg;
	is_deeply([ sort keys %served ], \@columns, 'the exporter serves every metric');
	is("@served{qw(health up open_errors open_warnings passes_total)}", '3 1 1 1 2', 'with its value');
}

SKIP:
{
	skip 'prometheus-alertmanager is not installed', 1 if !$alertmanager;
	Bgverify::wait_until('two alerts', sub { active_alerts() == 2 });
	my ($alert) = grep { $_->{labels}{severity} eq 'error' } active_alerts();
	like($alert->{annotations}{summary}, qr/public\.t, block 0/, 'damage fires in Alertmanager');
}

Bgverify::flip_bit($table, 0);
$node->verify;
check_is(1, 'WARNING - 1 warning is open.* warnings=1;');

SKIP:
{
	skip 'prometheus-alertmanager is not installed', 2 if !$alertmanager;
	Bgverify::wait_until('one alert', sub { active_alerts() == 1 });
	is((active_alerts())[0]{labels}{severity}, 'warning', 'and only that alert resolves');
	is($node->sql('SELECT ok FROM bgverify.test_alert()'), 't', 'Alertmanager takes a test');
}

SKIP:
{
	skip 'promtool is not installed', 2 if !can_run('promtool');
	command_ok([ qw(promtool check rules), "$tools/rules.yaml" ], 'the rules are valid');

	# For each rule, a healthy instance, and one whose only fault it is.
	my %healthy = (map({ $_ => 0 } @columns), up => 1, checksums_enabled => 1);
	my %faults = (
		Damage => [ open_errors => 2 ],
		Warnings => [ open_warnings => 1 ],
		Stopped => [ up => 0 ],
		Overdue => [ pass_overdue => 1 ],
		Incomplete => [ last_pass_incomplete => 1 ],
		ChecksumsOff => [ checksums_enabled => 0 ],
		AlertsFailing => [ alerts_failing => 1 ],
		Missing => [ up => '1 _' ]);
	my @series;
	for my $instance ('healthy', keys %faults)
	{
		my %values = (%healthy, @{ $faults{$instance} // [] });
		push @series, map {
			+{ series => qq(bgverify_$_\{instance="$instance"}), values => "$values{$_}x30" }
		} keys %values;
	}
	my @firing = map { +{ labels => qq({alertname="Bgverify$_", instance="$_"}), value => 1 } } keys %faults;
	append_to_file("$scratch/rules_test.yaml", encode_json({
		rule_files => ["$tools/rules.yaml"],
		tests => [ {
			interval => '1m',
			input_series => \@series,
			promql_expr_test => [ {
				expr => 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
				eval_time => '30m',
				exp_samples => \@firing } ] } ] }));
	command_ok([ qw(promtool test rules), "$scratch/rules_test.yaml" ],
		'each rule fires for its own fault alone');
}

done_testing();
