/*
 * unasked.h
 *	  bgverify.auto_repair.
 */
#ifndef BGV_UNASKED_H
#define BGV_UNASKED_H

#include "shmem.h"
#include "state/finding.h"

extern const BgvSharedArea bgv_repaired_area;

extern void bgv_note_repaired(const BgvFinding *finding);
extern void bgv_repair_unasked(void);

#endif
