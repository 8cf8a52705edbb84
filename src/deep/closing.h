/*
 * closing.h
 *	  Which open findings a deep check has proved to be mended.
 */
#ifndef BGV_CLOSING_H
#define BGV_CLOSING_H

#include "deep/check.h"

extern void bgv_watch_findings(BgvCheck *check);
extern void bgv_watch_page(BgvCheck *check, BlockNumber block, const char *page,
						   const BgvRows *rows);
extern TransactionId bgv_first_future_xid(const char *page, TransactionId next);
extern void bgv_close_heap_findings(const BgvCheck *check, BlockNumber blocks,
									BgvSighting started);
extern void bgv_close_index_findings(const BgvCheck *check,
									 const BgvIndex *index,
									 BgvSighting started);

#endif
