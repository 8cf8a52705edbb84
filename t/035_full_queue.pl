# An endpoint that stays away fills the queue.  That costs the others nothing,
# and it learns what is open once it is back.
use strict;
use warnings;

use Bgverify;
use Receiver qw(of_type);
use Test::More;

my $limit = 1024;
my $receiver = Receiver->new;
my $away = Receiver->new(refuse => 1);
my $node = Bgverify->launch('queue');
my $table = $node->create_table('t', 500);
my $webhooks = $away->endpoints('away');
my $pending = q{SELECT pending FROM bgverify.endpoints WHERE name = 'away'};
my $is_opening = of_type('finding.opened');

# Each change of health is an event, so this makes passes overdue and back.
sub change_health
{
	my ($from, $to) = @_;

	$node->sql(join '', "SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s';\n", map { <<"SQL" } $from .. $to);
ALTER SYSTEM SET bgverify.overdue_after = '@{[ $_ % 2 ? '7d' : '1s' ]}';
SELECT pg_reload_conf();
DO \$\$ BEGIN WHILE ($pending) < least($_, $limit) LOOP PERFORM pg_sleep(0.001); END LOOP; END \$\$;
SQL
	return;
}

$node->while_stopped(sub { Bgverify::flip_bit($table, 1) });
Receiver::set_webhooks($node, $webhooks);
$node->verify;
$node->wait_for_sql($pending, 1);
my $id = $node->findings('id');

my $warning = qr/too many undelivered alerts for endpoint "away"/;
change_health(2, $limit);
unlike($node->log_text, $warning, 'up to the limit, nothing is dropped');
change_health($limit + 1, $limit + 1);
ok(Bgverify::wait_until('the warning', sub { $node->log_text =~ $warning }), 'past it, the log says so');
is($node->sql($pending), $limit, 'and the queue grows no more');

Receiver::set_webhooks($node, $webhooks . $receiver->endpoints(qw(new am)) . 'am.format = alertmanager');
is($receiver->wait_for('new', $is_opening)->{json}{data}{findings}[0]{id},
	$id, 'a new endpoint is told what is open');
is($receiver->wait_for('am')->{json}[0]{labels}{alertname}, 'BgverifyFinding', 'so is Alertmanager');

# A restart ends the wait for the next retry.
$away->start;
$node->restart;
is($away->wait_for('away', $is_opening)->{json}{data}{findings}[0]{id},
	$id, 'the endpoint that was away hears of the finding whose event was dropped');

done_testing();
