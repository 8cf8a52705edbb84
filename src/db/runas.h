/*
 * runas.h
 *	  Runs a table's code as its owner, restricted, with pinned settings.
 */
#ifndef BGV_RUNAS_H
#define BGV_RUNAS_H

/* Whom to return to. */
typedef struct BgvCaller
{
	Oid user;
	int security_context;
	int settings_level;
} BgvCaller;

/* Code that gives one result under all of these depends on no setting. */
typedef enum BgvSettingSet
{
	BGV_SETTINGS_PINNED,
	BGV_SETTINGS_EASTERN,
	BGV_SETTINGS_WESTERN,
	BGV_SETTINGS_CONFIGURED, /* as the cluster and the database have them */
	BGV_SETTING_SETS
} BgvSettingSet;

extern BgvCaller bgv_run_as(Oid owner, BgvSettingSet settings);
extern void bgv_return_to(BgvCaller caller);
extern void bgv_refuse_temporary_schema(Oid owner);
extern void bgv_pin_setting(const char *name, const char *value);

#endif
