/*
 * oldledger.h
 *	  Migrates a ledger of format 1.
 */
#ifndef BGV_OLDLEDGER_H
#define BGV_OLDLEDGER_H

extern bool bgv_ledger_migrate(void);

#endif
