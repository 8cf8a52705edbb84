/*
 * jobs.h
 *	  Jobs that need a database, each done by a short-lived worker.
 */
#ifndef BGV_JOBS_H
#define BGV_JOBS_H

#include "postmaster/bgworker.h"
#include "storage/dsm.h"

#include "shmem.h"
#include "state/finding.h"
#include "state/round.h"

#define BGV_MAX_EXCLUDED_TABLESPACES 256

typedef enum BgvJobKind
{
	BGV_JOB_TABLESPACES, /* find the excluded ones */
	BGV_JOB_SURVEY,		 /* recheck, then compare the catalog with a plan */
	BGV_JOB_RECHECK,
	BGV_JOB_EXAMINE,
	BGV_JOB_COLLATIONS, /* see whether any has changed */
	BGV_JOB_DEEP,
	BGV_JOB_STANDBYS, /* the healer's: store their history */
	BGV_JOB_HISTORY	  /* the reporter's; all others are the sweeper's */
} BgvJobKind;

typedef enum BgvJobResult
{
	BGV_RESULT_BUSY, /* it met DDL or a lock; try again */
	BGV_RESULT_DONE,
	BGV_RESULT_NO_SLOT,
	BGV_RESULT_FAILED
} BgvJobResult;

typedef struct BgvJob
{
	BgvJobKind kind;
	Oid database;	/* to connect to */
	Oid tablespace; /* that database's */
	Oid scope;		/* the same, or InvalidOid for the shared catalogs */
	dsm_handle plan;
	BgvRoundKind round;
	int64 ticket;
} BgvJob;

typedef struct BgvJobReport
{
	BgvJobResult result;
	char message[BGV_SENTENCE_SIZE];
	int tablespace_count;
	Oid tablespaces[BGV_MAX_EXCLUDED_TABLESPACES];
} BgvJobReport;

extern const BgvSharedArea bgv_jobs_area;

/* For the process that sends a visitor; it has one at a time, and one
 * for deep checks beside that. */
extern void bgv_job_start(BgvJob job);
extern bool bgv_job_has_ended(BgvJobKind kind, BgvJobReport *report);
extern void bgv_job_cancel(BgvJobKind kind);

/* For the visitor. */
extern bool bgv_job_accept(const BgvJob *job);
extern void bgv_job_report(const BgvJobReport *report);

/* For a session that is about to need a database to itself. */
extern void bgv_evict_visitors(Oid database);

#endif
