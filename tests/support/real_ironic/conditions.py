"""A host's conditions, as Bare Metal Operator v0.13.2 works them out at the end of each pass."""


def conditions(host, status, node, now):
    state, operational = status["provisioning"]["state"], status["operationalStatus"]
    provisioned = (True, "Provisioned") if state.endswith("provisioned") else (False, "NotProvisioned")
    at_rest = provisioned[0] or state == "available"
    found = {
        "Manageable": (True, "Manageable"),
        "AvailableForProvisioning": (True, "Available") if state == "available" else (False, "NotAvailable"),
        "Provisioned": provisioned,
        "Ready": provisioned,
        "Healthy": ("Unknown", "Unknown"),  # This Ironic does not ask the BMC.
        "Progressing": (False, "NotProgressing")
        if at_rest or not state
        else (True, state.title().replace(" ", "")),
    }
    if not state:
        found["Manageable"] = (False, "NotManaged")
    elif state == "registering":
        found["Manageable"] = (False, "RegistrationFailed" if operational == "error" else "Registering")
    elif state != "deleting" and operational != "detached" and node and node["fault"] == "power failure":
        found["Manageable"] = (False, "PowerFailure")
    if operational == "error":
        found["Ready"] = (False, "Error")
    elif operational == "detached":
        found["Ready"] = found["Progressing"] = (False, "Detached")
    before = {each["type"]: each for each in status.get("conditions", [])}
    after = {
        kind: {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": "",
            "observedGeneration": host["metadata"]["generation"],
            "lastTransitionTime": old["lastTransitionTime"]
            if (old := before.get(kind)) and old["status"] == str(holds)
            else now,
        }
        for kind, (holds, reason) in found.items()
    }
    return [*after.values()]
