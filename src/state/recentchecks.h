/*
 * recentchecks.h
 *	  The calls of verify_relation() that bgverify.relations remembers.
 */
#ifndef BGV_RECENTCHECKS_H
#define BGV_RECENTCHECKS_H

#include "datatype/timestamp.h"

#include "io/relfile.h"
#include "shmem.h"

#define BGV_RECENT_CHECKS 1024

typedef struct BgvRecentCheck
{
	BgvFork relation;
	TimestampTz at; /* 0 for an unused entry */
} BgvRecentCheck;

extern const BgvSharedArea bgv_recent_checks_area;

extern void bgv_recent_checks_add(BgvFork relation);
extern BgvRecentCheck *bgv_recent_checks_copy(void);

#endif
