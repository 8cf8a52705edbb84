/*
 * deep.h
 *	  Logical checks of tables and indexes.
 */
#ifndef BGV_DEEP_H
#define BGV_DEEP_H

#include "storage/block.h"

#include "sweep/throttle.h"

/* Told the next block to check, so that a large table can be resumed. */
typedef void (*BgvDeepProgress)(BlockNumber block);

extern bool bgv_deep_check_relation(Oid relid, BlockNumber from,
									BgvBudget *budget,
									BgvDeepProgress progress);

/* deeppass.c */
extern ErrorData *bgv_deep_check_database(BgvBudget *budget);

#endif
