# The pure functions hold their properties on random input.  The properties are
# in t/support/properties.c; BGV_SEED picks other cases.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $seed = $ENV{BGV_SEED} // 1;
my $module = Bgverify::build_support();

# Returns how many of the cases were accepted.
sub check_property
{
	my ($node, $property, $cases) = @_;
	my (undef, $accepted, $error) = $node->psql('postgres', <<"SQL");
CREATE FUNCTION try_$property(seed int, cases int) RETURNS int
AS '$module' LANGUAGE C;
SELECT try_$property($seed, $cases);
SQL

	is($error, '', "$property holds in $cases cases with seed $seed");
	return $accepted || 0;
}

sub check_both_ways
{
	my ($node, $property, $cases) = @_;
	my $share = check_property($node, $property, $cases) / $cases;

	return ok($share > 0.05 && $share < 0.95, "$property has cases of both kinds");
}

# Preloaded, the library's functions could take the place of the module's.
my %alone = (extension => 0, conf => q{shared_preload_libraries = ''});
my $node = Bgverify->launch('checksums', %alone);

is(check_property($node, 'checksum_kernels', 1000), 1000, 'each kernel case ran');
check_both_ways($node, 'page_rules', 30_000);
check_both_ways($node, 'file_names', 100_000);
check_both_ways($node, 'state_file', 1000);
check_both_ways(Bgverify->launch('no_checksums', %alone, checksums => 0),
	'page_rules', 30_000);

done_testing();
