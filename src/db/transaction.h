/*
 * transaction.h
 *	  Database work whose failure must not end a pass.
 */
#ifndef BGV_TRANSACTION_H
#define BGV_TRANSACTION_H

typedef void (*BgvWork)(void *argument);

extern ErrorData *bgv_run_in_transaction(BgvWork work, void *argument);
extern bool bgv_error_is_transient(const ErrorData *error);

#endif
