/*
 * visit.h
 *	  Jobs that need a database, each done by a short-lived worker.
 */
#ifndef BGV_VISIT_H
#define BGV_VISIT_H

#include "postmaster/bgworker.h"
#include "storage/dsm.h"

#include "state/finding.h"

#define BGV_MAX_EXCLUDED_TABLESPACES 256

typedef enum BgvJob
{
	BGV_JOB_TABLESPACES, /* find the excluded ones */
	BGV_JOB_SURVEY,		 /* recheck, then compare the catalog with a plan */
	BGV_JOB_RECHECK,
	BGV_JOB_EXAMINE,
	BGV_JOB_DEEP,
	BGV_JOB_HISTORY /* the reporter's; all others are the sweeper's */
} BgvJob;

typedef enum BgvVisitResult
{
	BGV_VISIT_BUSY, /* it met DDL or a lock; try again */
	BGV_VISIT_DONE,
	BGV_VISIT_NO_SLOT,
	BGV_VISIT_FAILED
} BgvVisitResult;

typedef struct BgvOrders
{
	BgvJob job;
	Oid database; /* to connect to */
	Oid scope;	  /* the same, or InvalidOid for the shared catalogs */
	dsm_handle plan;
	int64 ticket;
} BgvOrders;

typedef struct BgvVisitReport
{
	BgvVisitResult result;
	char message[BGV_SENTENCE_SIZE];
	int tablespace_count;
	Oid tablespaces[BGV_MAX_EXCLUDED_TABLESPACES];
} BgvVisitReport;

extern void bgv_visit_init(void);

/* For the process that sends a visitor; it has one at a time. */
extern void bgv_visit_start(BgvOrders orders);
extern bool bgv_visit_has_ended(BgvVisitReport *report);
extern void bgv_visit_cancel(void);

/* For the visitor. */
extern bool bgv_visit_arrive(const BgvOrders *orders);
extern void bgv_visit_report(const BgvVisitReport *report);

/* For a session that is about to need a database to itself. */
extern void bgv_visit_evict(Oid database);

#endif
