/*
 * orphans.h
 *	  Files that no relation owns.
 */
#ifndef BGV_ORPHANS_H
#define BGV_ORPHANS_H

#include "access/transam.h"

#include "db/owner.h"
#include "state/suspects.h"

/* The horizon of a suspect that has not been examined yet. */
#define BGV_HORIZON_UNTAKEN FrozenTransactionId

extern BgvHoldup bgv_examine_orphan(BgvSuspect *suspect, const BgvOwner *owner);
extern int64 bgv_relation_bytes(const BgvFork *relation);

#endif
