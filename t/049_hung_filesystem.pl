# A tablespace that hangs is named, and holds up no command elsewhere.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Receiver qw(of_type);
use Test::More;

my $odd = Bgverify::use_odd_system();
my $receiver = Receiver->new;
my $node = Bgverify->launch('hung');
my $location = PostgreSQL::Test::Utils::tempdir;

$node->sql("CREATE TABLESPACE cold LOCATION '$location'");
$node->sql('CREATE TABLE t TABLESPACE cold AS SELECT generate_series(1, 50000); CHECKPOINT');
my $path = $node->sql(q{SELECT pg_relation_filepath('t')});
my $directory = $node->file_of('t') =~ s{/\d+$}{}r;
Receiver::set_webhooks($node, $receiver->endpoints('ops'));
is($node->verify, 'clean', 'a tablespace that answers');

# Runs the code while a pass hangs in this system call.
sub while_hung
{
	my ($call, $code) = @_;
	my $passes = $node->sql('SELECT passes_total FROM bgverify.metrics');

	rmdir "$odd/hanging";
	symlink $directory, "$odd/hung_$call" or die "$odd: $!";
	$node->sql('SELECT bgverify.start_pass()');
	Bgverify::wait_until("a hang in $call", sub { -e "$odd/hanging" });
	$code->();
	unlink "$odd/hung_$call";
	ok($node->wait_for_sql("SELECT outcome FROM bgverify.pass_history WHERE pass_id > $passes", 'clean'),
		"$call: the pass goes on afterwards");
	return;
}

sub drop_other_database
{
	my ($call) = @_;
	return is($node->sql_error(q{SET statement_timeout = '20s'; CREATE DATABASE other; DROP DATABASE other}),
		'', "$call: another database can be dropped");
}

for my $call (qw(opendir readdir statx io_submit close))
{
	while_hung($call, sub { drop_other_database($call) });
}
$node->configure('bgverify.read_mode' => 'cached');
while_hung('preadv2', sub { drop_other_database('preadv2') });
is(scalar $receiver->requests('ops'), 0, 'a short hang raises no alarm');

# A visitor hangs inside the server, on the catalog of a database with a suspect.
my $second = Bgverify->launch('visited', conf => 'allow_in_place_tablespaces = on');
$second->sql(q{CREATE TABLESPACE cold LOCATION ''; CREATE DATABASE far TABLESPACE cold});
my $far = $second->create_table('t', 1000, 'far');
$second->while_stopped(sub { Bgverify::flip_bit($far, 1) });
symlink $far =~ s{/\d+$}{}r, "$odd/hung_server" or die "$odd: $!";
rmdir "$odd/hanging";
$second->sql('SELECT bgverify.start_pass()');
Bgverify::wait_until('a hang in the server', sub { -e "$odd/hanging" });

while_hung(
	'open',
	sub {
		drop_other_database('open');
		like($receiver->wait_for('ops', of_type('health.changed'))->{json}{data}{reason},
			qr/"\Q$path\E"/, 'a long one is named in an alert');
		like($node->sql('SELECT health, reason FROM bgverify.status'), qr/^warning\|.*"\Q$path\E"/, 'and in status');
		like($node->sql_error('SELECT bgverify.verify_cluster()'), qr/"\Q$path\E"/, 'and to a caller');
	});
ok($node->wait_for_sql('SELECT health FROM bgverify.status', 'ok'), 'health recovers');

like($second->sql('SELECT reason FROM bgverify.status'), qr{"pg_tblspc/\d+/\w+/\d+"}, q{a visitor's directory is named});
unlink "$odd/hung_server";
ok($second->wait_for_sql('SELECT relation FROM bgverify.findings', 'public.t'), 'and its visit goes on afterwards');

rmdir "$odd/hanging";
symlink $directory, "$odd/hung_open" or die "$odd: $!";
$node->sql('SELECT bgverify.start_pass()');
Bgverify::wait_until('a hang', sub { -e "$odd/hanging" });
ok($node->stop('fast', fail_ok => 1), 'a hang that the kernel can end holds up no shutdown');
unlink "$odd/hung_open";

done_testing;
