/*
 * loss.h
 *	  Proves that data is missing.
 */
#ifndef BGV_LOSS_H
#define BGV_LOSS_H

#include "db/owner.h"
#include "state/suspects.h"
#include "sweep/truncation.h"

extern BgvProof bgv_prove_from_history(const BgvSuspect *suspect,
									   const BgvOwner *owner);
extern void bgv_prove_zeros(const BgvFork *fork, const BgvOwner *owner,
							BlockNumber first, int count, BgvProof *proofs);
extern void bgv_examine_tail(const BgvSuspect *suspect, const BgvOwner *owner);

#endif
