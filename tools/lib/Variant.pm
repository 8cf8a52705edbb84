# The set-up that the environment asks of a run under load.
package Variant;

use strict;
use warnings;

# Options for Bgverify->launch(), from these settings and CHECKSUMS, CONF and INITDB.
sub options
{
	my ($conf) = @_;
	return (
		checksums => ($ENV{CHECKSUMS} // '') ne 'off',
		initdb => [ split ' ', $ENV{INITDB} // '' ],
		conf => $conf . ($ENV{CONF} // '') =~ tr/;/\n/r);
}

1;
