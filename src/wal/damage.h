/*
 * damage.h
 *	  Findings in the WAL itself.
 */
#ifndef BGV_WAL_DAMAGE_H
#define BGV_WAL_DAMAGE_H

#include "wal/reader.h"

typedef enum BgvWalVerdict
{
	BGV_WAL_RETRY,	 /* the fault did not last; read on from the same place */
	BGV_WAL_UNKNOWN, /* the file may be the wrong one, or gone with reason */
	BGV_WAL_DAMAGED	 /* the reader now stands after the damage */
} BgvWalVerdict;

/* Pays for the pages that were read.  False ends the check. */
typedef bool (*BgvWalPayment)(int pages);

extern BgvWalVerdict bgv_wal_judge_fault(BgvWalReader *reader,
										 bool follows_record);
extern void bgv_wal_note_cut_by_recovery(void);
extern void bgv_wal_close_unneeded(void);
extern void bgv_wal_check_needed(BgvWalPayment pay);

#endif
