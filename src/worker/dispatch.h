/*
 * dispatch.h
 *	  The sweeper's use of visitors.
 */
#ifndef BGV_DISPATCH_H
#define BGV_DISPATCH_H

#include "worker/visit.h"

typedef bool (*BgvGoOn)(void);

extern BgvVisitResult bgv_dispatch(BgvOrders orders, BgvGoOn go_on,
								   BgvVisitReport *report);
extern double bgv_dispatch_suspects(void);
extern void bgv_dispatch_rechecks(BgvGoOn go_on);
extern void bgv_close_findings_of_dropped_databases(void);

#endif
