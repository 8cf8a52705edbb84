/*
 * fresh.h
 *	  Verifies the pages that a checkpoint has written.
 */
#ifndef BGV_FRESH_H
#define BGV_FRESH_H

#include "sweep/plan.h"
#include "wal/tally.h"

extern void bgv_round_begin(void);
extern bool bgv_round_is_over(void);
extern int bgv_round_step(XLogRecPtr redo, int allowance, BgvLeaveOut leave_out,
						  BgvWalTally *tally);

/* doubts.c */
extern void bgv_doubt_page(int index, BgvPageState found);
extern XLogRecPtr bgv_doubts_wait_for(void);
extern void bgv_doubts_raise(void);

#endif
