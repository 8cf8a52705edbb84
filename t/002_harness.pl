# Tests poll a server that is restarting, so a refused connection must not end them.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('harness', extension => 0);

# Too long for a pipe, so that a psql that exits unread always breaks one.
my $long_query = 'SELECT 1' . ' ' x 1_000_000;

is($node->sql($long_query), 1, 'a running server answers');
$node->stop;
like($node->sql_error($long_query), qr/connection to server .* failed/, 'a stopped one gives an error message');

done_testing();
