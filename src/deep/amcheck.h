/*
 * amcheck.h
 *	  Calls amcheck and pg_visibility.
 */
#ifndef BGV_AMCHECK_H
#define BGV_AMCHECK_H

#include "nodes/pg_list.h"

#include "state/finding.h"

/* What a check says of one block. */
typedef struct BgvComplaint
{
	BlockNumber block;
	char *message;
} BgvComplaint;

extern bool bgv_amcheck_can_check(BgvKind kind, Oid access_method);
extern const char *bgv_amcheck_missing(void);
extern List *bgv_amcheck_check_heap(Oid table, BlockNumber first,
									BlockNumber last);
extern List *bgv_amcheck_check_map(Oid table);
extern void bgv_amcheck_check_index(Oid index, Oid access_method);

#endif
