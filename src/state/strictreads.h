/*
 * strictreads.h
 *	  Could the server have let a damaged page into shared buffers?
 */
#ifndef BGV_STRICTREADS_H
#define BGV_STRICTREADS_H

#include "shmem.h"

extern const BgvSharedArea bgv_strict_reads_area;

extern bool bgv_reads_were_strict(void);
extern void bgv_make_reads_strict(void);

#endif
