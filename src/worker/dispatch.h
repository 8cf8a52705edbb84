/*
 * dispatch.h
 *	  The sweeper's use of visitors.
 */
#ifndef BGV_DISPATCH_H
#define BGV_DISPATCH_H

#include "worker/jobs.h"

typedef bool (*BgvGoOn)(void);

extern BgvJobResult bgv_dispatch(BgvJob job, BgvGoOn go_on,
								 BgvJobReport *report);
extern void bgv_note_failed_visit(Oid scope, const char *cause);
extern double bgv_dispatch_suspects(void);
extern void bgv_dispatch_rechecks(BgvGoOn go_on);
extern void bgv_close_findings_of_dropped_databases(void);

#endif
