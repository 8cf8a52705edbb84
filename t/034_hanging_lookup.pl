# A name lookup that never ends holds up no other endpoint, command or shutdown.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Receiver;
use Test::More;

plan skip_all => 'libcurl before 7.87 waits for a lookup' if hex((run_command([qw(curl-config --vernum)]))[0]) < 0x075700;
append_to_file(Bgverify::use_odd_system() . '/dead_resolver', '');

my $node = Bgverify->launch('lookup');
my $receiver = Receiver->new;
my $table = $node->create_table('t', 1000);

Receiver::set_webhooks($node, "lost.url = 'http://alerts.invalid/'\n" . $receiver->endpoints('ops'));
Bgverify::flip_bit($table, 1);
$node->verify;
is($receiver->wait_for('ops')->{json}{type}, 'finding.opened', 'another endpoint gets the alert');
ok($node->wait_for_sql(q{SELECT pending, last_error FROM bgverify.endpoints WHERE name = 'lost'}, '1|Timeout was reached'),
	'the lookup is given up, and the alert kept');
is($node->sql_error('CREATE DATABASE brief; DROP DATABASE brief'), '', 'a command that waits for every process ends');
ok($node->stop('fast', fail_ok => 1), 'and so does a shutdown');

done_testing();
