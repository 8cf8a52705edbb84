/*
 * catalog.h
 *	  Compares the catalog with the files of a plan.
 */
#ifndef BGV_CATALOG_H
#define BGV_CATALOG_H

#include "db/databases.h"
#include "db/owner.h"
#include "state/suspects.h"
#include "sweep/plan.h"
#include "sweep/throttle.h"

extern List *bgv_match_relation(BgvPlan *plan, Form_pg_class form,
								List *suspects);
extern bool bgv_match_quiet_catalog(BgvPlan *plan, const BgvDatabase *database,
									int *pages);
extern ErrorData *bgv_match_catalog(BgvPlan *plan, Oid database,
									BgvBudget *budget);

#endif
