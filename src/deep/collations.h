/*
 * collations.h
 *	  Notices that a collation may sort differently than it did.
 */
#ifndef BGV_COLLATIONS_H
#define BGV_COLLATIONS_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct BgvCollationChange
{
	List *indexes; /* OIDs of those that use a changed collation */
	List *tables;  /* and of their tables */
	StringInfoData versions;
	bool are_saved; /* the file has just these versions */
} BgvCollationChange;

extern ErrorData *bgv_collations_compare(BgvCollationChange *change);
extern void bgv_collations_save(BgvCollationChange *change);
extern ErrorData *bgv_collations_survey(void);

#endif
