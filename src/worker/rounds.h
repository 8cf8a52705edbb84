/*
 * rounds.h
 *	  When rounds of deep checks begin, hold still and end.
 */
#ifndef BGV_ROUNDS_H
#define BGV_ROUNDS_H

#include "state/passes.h"
#include "state/round.h"

extern double bgv_tend_rounds(void);
extern bool bgv_run_round_for_pass(BgvRound *result);
extern void bgv_rounds_follow_pass(void);

#endif
