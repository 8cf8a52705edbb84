/*
 * changes.h
 *	  Tells the reporter that there is something to save, and waits for it.
 */
#ifndef BGV_CHANGES_H
#define BGV_CHANGES_H

#include "shmem.h"

/* A request to the reporter is done when its count has caught up. */
typedef struct BgvTickets
{
	int64 requested;
	int64 saved;		   /* in the state file */
	int64 stored;		   /* in the history tables */
	int64 history_retries; /* commands that may have given history a place */
} BgvTickets;

extern const BgvSharedArea bgv_changes_area;

extern void bgv_state_changed(void);
extern void bgv_await_reporter(bool history_too);
extern void bgv_request_history_retry(void);

/* For the reporter. */
extern uint64 bgv_state_changes(void);
extern BgvTickets bgv_tickets_read(void);
extern void bgv_tickets_saved(int64 ticket);
extern void bgv_tickets_stored(int64 ticket);

#endif
