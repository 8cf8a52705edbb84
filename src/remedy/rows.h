/*
 * rows.h
 *	  Which rows are on damaged pages?
 */
#ifndef BGV_ROWS_H
#define BGV_ROWS_H

#include "storage/itemptr.h"

#include "state/finding.h"

/* "key" is a jsonb object, valid only during the call. */
typedef void (*BgvRowReceiver)(ItemPointer ctid, Datum key, void *argument);

extern void bgv_affected_rows(const BgvFinding *finding, BgvRowReceiver receive,
							  void *argument);

#endif
