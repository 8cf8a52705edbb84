/*
 * duplicates.h
 *	  Which rows share a key of a unique index?
 */
#ifndef BGV_DUPLICATES_H
#define BGV_DUPLICATES_H

#include "utils/relcache.h"

#include "remedy/rows.h"

extern void bgv_list_duplicates(Relation table, Relation index,
								BgvRowReceiver receive, void *argument);

#endif
