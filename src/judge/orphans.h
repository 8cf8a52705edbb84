/*
 * orphans.h
 *	  Files that no relation owns.
 */
#ifndef BGV_ORPHANS_H
#define BGV_ORPHANS_H

#include "db/owner.h"
#include "state/suspects.h"

extern BgvHoldup bgv_examine_orphan(BgvSuspect *suspect, const BgvOwner *owner);
extern int64 bgv_relation_bytes(const BgvFork *relation);

#endif
