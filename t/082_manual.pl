# The reference names all that users can see, and the manual's examples run.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Bgverify->launch('manual');
my $orders = $node->create_table('orders');

my $settings = slurp_file('docs/settings.md');
for (split /\n/, $node->sql(q{SELECT name FROM pg_settings WHERE name LIKE 'bgverify.%'}))
{
	ok($settings =~ /^\| `\Q$_\E` \|/m, "$_ is in docs/settings.md");
}

# Each object has a section, whose heading is its name.
my $reference = slurp_file('docs/sql.md');
my %section = $reference =~ /^### `bgverify\.(\w+)[^\n]*\n(.*?)(?=^#|\z)/msg;

for (split /\n/, $node->sql(<<'SQL'))
SELECT relname, string_agg(attname, '|')
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
WHERE relnamespace = 'bgverify'::regnamespace AND relkind IN ('r', 'v')
GROUP BY 1
UNION ALL
SELECT proname, array_to_string(proargnames, '|')
FROM pg_proc
WHERE pronamespace = 'bgverify'::regnamespace
	AND obj_description(oid, 'pg_proc') NOT LIKE 'internal:%'
SQL
{
	my ($object, @names) = split /\|/;
	my $text = $section{$object} // '';

	$text .= $section{findings} if $object eq 'finding_history';
	ok($text, "$object is in docs/sql.md");
	is_deeply([ grep { $text !~ /`$_`/ } @names ], [], "so is each part of $object");
}

my $functions = $node->sql(
	q{SELECT proname FROM pg_proc WHERE pronamespace = 'bgverify'::regnamespace});
is_deeply([ grep { $reference !~ /`(?:bgverify\.)?$_\b/ } split /\n/, $functions ],
	[], 'the internal functions are named too');

$node->stop;
my $pristine = $node->basedir . '/pristine';
system_or_bail('cp', '-a', $node->data_dir, $pristine);

# Finding 1 is a damaged page of public.orders, with a good copy in memory.
sub start_afresh
{
	$node->stop('immediate');
	system_or_bail('rm', '-r', $node->data_dir);
	system_or_bail('cp', '-a', $pristine, $node->data_dir);
	$node->start;
	$node->sql('SELECT count(payload) FROM orders');
	Bgverify::flip_bit($orders, 7);
	$node->sql(q{SELECT bgverify.verify_relation('orders', false)});
	return;
}

sub has_the_finding
{
	my $sql = 'SELECT relation FROM bgverify.findings WHERE id = 1';
	return ($node->psql('postgres', $sql))[1] eq 'public.orders';
}

for my $page (glob 'README.md docs/*.md')
{
	next unless -e $page;
	my @examples = slurp_file($page) =~ /^ *```sql\n(.*?)^ *```/msg;

	for my $number (1 .. @examples)
	{
		my $example = $examples[ $number - 1 ];

		start_afresh() if $number == 1 || !has_the_finding();
		$node->sql('DROP EXTENSION bgverify CASCADE')
		  if $example =~ /CREATE EXTENSION bgverify/;
		my ($status, undef, $messages) = $node->psql('postgres', $example);
		is($status, 0, "example $number of $page runs") or diag("$example\n$messages");
	}
}

done_testing;
