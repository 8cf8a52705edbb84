/*
 * pass.h
 *	  The phases of a pass.
 */
#ifndef BGV_PASS_H
#define BGV_PASS_H

extern void bgv_run_pass(void);

#endif
