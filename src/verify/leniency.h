/*
 * leniency.h
 *	  Could the server have let a damaged page into shared buffers?
 */
#ifndef BGV_LENIENCY_H
#define BGV_LENIENCY_H

extern void bgv_leniency_init(void);
extern bool bgv_reads_were_strict(void);
extern void bgv_make_reads_strict(void);

#endif
