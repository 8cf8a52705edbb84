# A standby verifies its own files, and a copy of a node inherits nothing.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Receiver;
use Test::More;

my $primary = Bgverify->launch('primary', conf => 'bgverify.node_name = one');
my $receiver = Receiver->new;
my $table = $primary->create_table('t');
my $other = $primary->create_table('other', 1000);
$primary->sql('CREATE UNLOGGED TABLE u (id int PRIMARY KEY); INSERT INTO u SELECT generate_series(1, 1000)');

# The standby gets this endpoint with the settings, and must not get the alert.
$receiver->answer('ops', 503);
Receiver::set_webhooks($primary, $receiver->endpoints('ops'));
Bgverify::flip_bit($other, 1);
is($primary->verify, 'findings', 'the primary has a finding');
$receiver->wait_for('ops');
Bgverify::flip_bit($other, 1);

my $standby = $primary->launch_standby('standby', "bgverify.node_name = two\nmax_standby_streaming_delay = -1");
my $status = 'SELECT role, health, open_errors, last_pass_finished IS NULL FROM bgverify.status';
$standby->worker_pid($_) for 'sweeper', 'reporter';
is($standby->sql($status), 'standby|unknown|0|t', 'a base backup inherits no coverage and no finding');
is($standby->sql('SELECT name, pending FROM bgverify.endpoints'), 'ops|0', 'and no alert');
$receiver->answer('ops', 200);
is($standby->verify, 'clean', 'a healthy standby');
is($primary->verify, 'clean', 'a healthy primary');

my $own_copy = $standby->file_of('t');
Bgverify::flip_bit($own_copy, 4);
$standby->verify;
is($standby->findings, 'error|checksum|public.t|4|4', 'a standby finds its own damage');
my $alert = $receiver->wait_for('ops', sub { $_->{json}{data}{node} eq 'two' })->{json};
is("$alert->{type} $alert->{data}{role} $alert->{data}{findings}[0]{relation}", 'finding.opened standby public.t', 'and alerts it');
is($primary->verify, 'clean', 'the primary does not have it');
is($standby->sql(q{SELECT first_block FROM bgverify.verify_relation('t')}), 4, 'verify_relation() works there');

# Replay would wait for ever for a lock or a snapshot that bgverify kept.
$standby->configure('bgverify.enabled' => 'on', 'bgverify.pass_interval' => 0);
$primary->sql(<<'SQL' x 5);
CREATE DATABASE passing;
UPDATE other SET payload = 'x';
VACUUM FULL other;
VACUUM pg_class;
DROP DATABASE passing;
SQL
$primary->wait_for_catchup($standby);
$standby->stop('immediate');
$standby->start;
$standby->configure('bgverify.enabled' => 'off');
is($standby->verify('outcome, errors, warnings'), 'findings|1|0', 'replay and a crash raise no false alarm');

# Nothing waits for a synchronous standby that is not there.
$primary->configure(synchronous_standby_names => 'absent');
my $pass = $primary->verify('pass_id');
is($primary->sql("SELECT count(*) FROM bgverify.pass_history WHERE pass_id = $pass AND node = 'one'"),
	1, 'history needs no synchronous standby');
$primary->configure(synchronous_standby_names => '');
$primary->wait_for_catchup($standby);

$standby->promote;
ok($standby->wait_for_sql(q{SELECT relation, first_block FROM bgverify.finding_history WHERE node = 'two'}, 'public.t|4'),
	'history is stored after promotion');
is($standby->sql(q{SELECT relation FROM bgverify.finding_history WHERE node = 'one'}),
	'public.other', q{beside the former primary's});
is($standby->verify('errors, warnings'), '1|0', 'promotion raises no false alarm');

$primary->sql('CREATE TABLE diverged ()');
$primary->stop;
$standby->sql('SELECT bgverify.pause(); CHECKPOINT');
my $conf = slurp_file($primary->data_dir . '/postgresql.conf');
command_ok([ 'pg_rewind', '-N', '-R', '-D', $primary->data_dir, '--source-server', $standby->connstr('postgres') ], 'pg_rewind');
$primary->append_conf('postgresql.conf', $conf);
$primary->start;
$primary->worker_pid($_) for 'sweeper', 'reporter';
is($primary->sql($status), 'standby|unknown|0|t', 'a rewound node inherits nothing');
is($primary->verify, 'clean', 'and verifies its own files');

done_testing();
