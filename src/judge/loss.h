/*
 * loss.h
 *	  Proves that data is missing.
 */
#ifndef BGV_LOSS_H
#define BGV_LOSS_H

#include "db/owner.h"
#include "state/suspects.h"

typedef struct BgvProof
{
	const char *reason; /* NULL if nothing proves a loss */
	BgvSeverity severity;
} BgvProof;

extern void bgv_prove_zeros(const BgvSuspect *suspect, const BgvOwner *owner,
							BlockNumber first, int count, BgvProof *proofs);
extern void bgv_examine_tail(const BgvSuspect *suspect, const BgvOwner *owner);
extern bool bgv_contents_are_back(const BgvFinding *finding, BgvPageState state,
								  const char *page);

#endif
