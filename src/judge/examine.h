/*
 * examine.h
 *	  Turns suspects into findings, or dismisses them.
 */
#ifndef BGV_EXAMINE_H
#define BGV_EXAMINE_H

#include "state/suspects.h"

/* How long a caller is kept waiting for a lock or a write to end. */
#define BGV_PATIENCE_MS 3000

extern void bgv_examine_suspects(BgvSuspects *queue, Oid database);
extern void bgv_settle_suspects(BgvSuspects *queue, double patience_ms,
								double (*examine)(void *), void *argument);
extern void bgv_postpone_suspect(BgvSuspects *queue, BgvSuspect *suspect,
								 BgvHoldup holdup);

#endif
