/*
 * hold.h
 *	  Holds a file's relation still, from any database or none.
 */
#ifndef BGV_HOLD_H
#define BGV_HOLD_H

#include "utils/relcache.h"

#include "db/owner.h"
#include "db/transaction.h"

typedef struct BgvHold
{
	BgvFork fork;

	/* Of the names, only the relid is set.  One that is set must stay true. */
	BgvOwner owner;

	/* Whether the work must wait for a vacuum to end, and keep the next out. */
	bool excludes_vacuum;

	/* As of the last hold; invalid if unknown. */
	TransactionId frozen_xid;
	MultiXactId min_multixact;

	/* During the work: enough of a relation to read buffers and to extend. */
	Relation relation;

	/* Where its catalog rows were last seen. */
	BlockNumber class_block;
	BlockNumber index_block;
} BgvHold;

extern bool bgv_hold(BgvHold *hold, BgvWork work, void *argument);

#endif
